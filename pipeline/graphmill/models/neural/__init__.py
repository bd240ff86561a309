"""The models that train by autograd: graph neural networks, and SR-GNN."""
