"""Finds the next command for a program that can't go on. It reads files, and runs none."""
