"""A small Flower app: `fedcount rehearse examples/flower_pytorch --nodes 4`."""
