"""Child processes, progress, resource usage and the terminal."""
