"""The one way from a model to ranked nodes, for evaluation, list export and the reader. Needs no torch."""
