"""What can be known before a run: the machine, the size of the input, and what it will need."""
