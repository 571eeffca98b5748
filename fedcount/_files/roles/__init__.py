"""What each stored tensor is for. Nothing here reads a file."""
