"""Reads the containers that several formats share: zip archives and arrays."""
