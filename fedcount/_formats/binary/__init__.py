"""Reads the containers that several formats share: archives, arrays and npy headers."""
