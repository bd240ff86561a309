format_version: 1
algorithm: complex
topk:
  born:
    from: node
    to: node
    edge_type: born_in
    k: 2
    metric: cosine
    exclude:
    - fact
    only: []
    method: auto
    publish_index: false
    where: {}
    boost: []
    pin: []
    max_lists: null
    max_per: {}
    same: []
    fallback: false
    new_items: 0.0
    explain: false
dim: 4
warm_start: true
warm_share: 0.33
carry_days: 7
learning_rate: 0.2
epochs: null
max_steps: null
batch_size: null
weight_decay: 0.0
negatives: 1024
regularization: 0.05
seed: 0
num_nodes: 7
num_edges: 7
nodes:
  node:
    count: 7
    max_id: null
edges:
  fact:
    count: 7
    num_edge_types: 2
    edge_types:
      born_in:
        count: 3
      knows:
        count: 4
