"""TensorFlow's checkpoints, SavedModels and graphs."""
