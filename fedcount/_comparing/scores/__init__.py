"""Each entry's scores by round, from a log, a dict or the run itself, and the target for them."""
