"""What a GPU gains: `python -m benchmarks.gpu`."""
