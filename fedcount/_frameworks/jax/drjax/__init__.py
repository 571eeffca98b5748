"""From a DrJAX program, or its jaxpr, to its `Payload`."""
