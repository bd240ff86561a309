"""Lists as they are published: a model's best nodes, under the rules, with a fallback and reasons."""
