# Part of a PaddleRec SR-GNN config. graphmill fills in the zeros, in a copy that it publishes.
dataset:
  - name: dataset_train
    data_path: "{workspace}/data/train"
hyper_parameters:
  sparse_feature_number: 0 # IDs start at 1, and row 0 is padding
  sparse_feature_dim: 100
  corpus_size: 0 # training examples
