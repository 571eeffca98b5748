"""One source under many settings."""
