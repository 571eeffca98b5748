"""Files, as tensors or rounds. A format is a module here, and a row in `table`."""
