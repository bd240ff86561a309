"""Top-K lists: exact for small tables, and through a faiss index for large ones."""
