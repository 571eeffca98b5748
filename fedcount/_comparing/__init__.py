"""Sets models, rounds and runs side by side, and finds what changed between two."""
