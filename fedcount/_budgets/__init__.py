"""Budget files: reading them, checking each budget in them, and storing their baselines."""
