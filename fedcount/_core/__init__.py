"""The plain values that every source becomes. Standard library only."""
