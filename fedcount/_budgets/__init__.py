"""Limits, and their check against a value."""
