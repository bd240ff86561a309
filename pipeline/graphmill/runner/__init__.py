"""Planning a run, carrying out its stages, publishing it, and clearing up after it."""
