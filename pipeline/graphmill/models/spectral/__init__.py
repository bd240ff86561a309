"""Embeddings from a few sparse products: ProNE and FastRP."""
