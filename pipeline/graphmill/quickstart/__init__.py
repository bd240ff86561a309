"""A first result with no config: what `fit` and `embed` run, as commands and as functions."""
