"""Collaborative filtering on arrays: what the recommenders, the baselines and the fallback are made of."""
