"""What the Numba kernels share: the memory-mapped graph, and hash-based random numbers."""
