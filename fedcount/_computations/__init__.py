"""What a computation sends, read from its serialized form."""
