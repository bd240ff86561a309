"""The recommenders, which learn from who took what, with no epochs and no vectors."""
