"""Makes a `Run` from typed events, with the advice on it. Nothing here knows Flower."""
