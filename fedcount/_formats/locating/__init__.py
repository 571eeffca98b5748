"""Finds a model's files: in a folder, in shards, and in the Hugging Face layout."""
