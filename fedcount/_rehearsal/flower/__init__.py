"""All that a rehearsal knows of Flower."""
