"""The models that train by autograd: SR-GNN and the graph neural networks."""
