"""Evaluation of a trained model, and the gate that it must pass to be published."""
