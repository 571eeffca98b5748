"""The few protobuf messages of TFF and TensorFlow that fedcount reads."""
