"""Live objects and type text, as an `Inventory`."""
