"""A copy of a published version without some IDs. It needs only the version's own files."""
