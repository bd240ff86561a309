"""The walk models and LINE, which train by skip-gram with negative sampling."""
