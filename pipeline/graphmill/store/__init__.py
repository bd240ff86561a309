"""Everything that is stored, and where. All I/O goes through fsspec."""
