"""The dataset stage, which numbers the nodes once, and the views of it that models are given."""
