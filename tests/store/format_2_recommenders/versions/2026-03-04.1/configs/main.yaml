format_version: 1
algorithm: blend
topk:
  for_user:
    from: user
    to: item
    k: 2
    metric: cosine
    exclude:
    - click
    method: auto
    publish_index: false
    fallback: popular
    explain: true
relations: []
members: []
next_items: false
seed: 0
num_nodes: 323
num_edges: 1239
nodes:
  item:
    count: 28
    max_id: null
  user:
    count: 295
    max_id: null
edges:
  click:
    count: 1239
