"""Input files: finding, reading and validating them."""
