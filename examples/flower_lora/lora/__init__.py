"""Federated LoRA on a language model of 7 billion weights."""
