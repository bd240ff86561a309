format_version: 1
algorithm: deepwalk
dim: 4
warm_start: false
warm_share: 0.33
carry_days: 7
topk: {}
negatives: 5
learning_rate: 0.035
weighted: true
walks_per_node: 10
walk_length: 40
window: 5
epochs: 1
seed: 0
num_nodes: 3
num_edges: 2
nodes:
  node:
    count: 3
    max_id: null
edges:
  link:
    count: 2
