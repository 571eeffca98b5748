"""What a SOURCE and a `value_type` are. Each is recognised here, once."""
