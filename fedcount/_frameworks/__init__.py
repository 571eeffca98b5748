"""Live objects, as tensors or rounds. A framework is a module here, and a row in `table`."""
