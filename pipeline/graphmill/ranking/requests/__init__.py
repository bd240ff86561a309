"""Lists at request time, from a published version."""
