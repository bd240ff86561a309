format_version: 1
algorithm: blend
topk:
  for_user:
    from: user
    to: item
    k: 3
    metric: cosine
    exclude:
    - click
    method: auto
    publish_index: false
    where:
      in_stock:
      - 'yes'
    fallback: popular
relations: []
members: []
next_items: false
seed: 0
num_nodes: 24
num_edges: 37
nodes:
  item:
    count: 12
    max_id: null
  user:
    count: 12
    max_id: null
edges:
  click:
    count: 37
