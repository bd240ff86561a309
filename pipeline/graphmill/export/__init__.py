"""The export and publish stages."""
