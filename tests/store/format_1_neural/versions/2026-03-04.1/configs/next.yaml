format_version: 1
algorithm: srgnn
dim: 4
warm_start: true
warm_share: 0.33
carry_days: 7
topk: {}
epochs: null
batch_size: null
learning_rate: 0.006
weight_decay: 0.0
variant: niser
max_clicks: 10
negatives: 2048
dropout: 0.1
seed: 0
num_nodes: 3
num_edges: 2
nodes:
  item:
    count: 3
    max_id: null
edges:
  link:
    count: 2
sessions:
  count: 3
  num_items: 3
  num_examples: 4
  max_length: 3
  num_test_sessions: 0
  num_test_examples: 0
  clicks:
    read: 7
    rejected: 0
    dropped: 0
    held_out: 0
    kept: 7
  rejected_by_reason: {}
  dropped_by_reason: {}
