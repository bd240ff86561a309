format_version: 1
algorithm: item_knn
topk:
  for_user:
    from: user
    to: item
    k: 3
    metric: cosine
    exclude: []
    method: auto
    publish_index: false
relations: []
neighbors: 100
seed: 0
num_nodes: 7
num_edges: 8
nodes:
  item:
    count: 4
    max_id: null
  user:
    count: 3
    max_id: null
edges:
  click:
    count: 8
