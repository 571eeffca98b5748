"""Keras's files, and the roles of what they hold."""
