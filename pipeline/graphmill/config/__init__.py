"""The config: its schema, its loader, and stats filled into other configs."""
