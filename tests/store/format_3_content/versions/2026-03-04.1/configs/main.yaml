format_version: 1
algorithm: blend
topk:
  for_user:
    from: user
    to: item
    k: 5
    metric: cosine
    exclude:
    - click
    method: auto
    publish_index: false
    where: {}
    max_per: {}
    same: []
    fallback: popular
    new_items: 0.0
    explain: false
  similar:
    from: item
    to: item
    k: 3
    metric: cosine
    exclude: []
    method: auto
    publish_index: false
    where: {}
    max_per: {}
    same: []
    fallback: popular
    new_items: 0.0
    explain: false
relations: []
target: null
members: []
next_items: false
seed: 0
num_nodes: 342
num_edges: 1094
nodes:
  item:
    count: 48
    max_id: null
  user:
    count: 294
    max_id: null
edges:
  click:
    count: 1094
