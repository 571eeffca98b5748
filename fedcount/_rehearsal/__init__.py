"""Runs a Flower app with no server, and counts its messages."""
