"""The graph neural networks."""
