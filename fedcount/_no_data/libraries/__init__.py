"""A module for each library whose habits matter without data. `table` lists them."""
