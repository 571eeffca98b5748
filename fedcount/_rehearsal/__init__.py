"""Runs a program in a child process, and counts what it sends."""
