"""What is made of a model file's values: a graph's export, and a histogram."""
