"""Gives a round's tensors the names of a model's weights."""
