"""A GPU for the work beside training: ranking, evaluation and the spectral models."""
