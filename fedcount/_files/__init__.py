"""Model files: their tensors, and for `graph` and `hist` their values."""
