"""A script with no framework, which tells a `Meter` what crosses."""
