format_version: 1
algorithm: item_knn
topk:
  for_user:
    from: user
    to: item
    k: 6
    metric: cosine
    exclude:
    - click
    only: []
    method: auto
    publish_index: false
    where:
      price:
        min: 2.0
        max: null
        not: null
    boost:
    - where:
        brand:
        - b1
      by: 3.0
    pin:
    - i6
    max_lists: null
    max_per:
      brand: 2
    same:
    - regions
    fallback: popular
    new_items: 0.2
    explain: false
  again:
    from: user
    to: item
    k: 20
    metric: cosine
    exclude: []
    only:
    - click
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
relations: []
target: null
neighbors: 100
seed: 0
num_nodes: 32
num_edges: 57
nodes:
  item:
    count: 20
    max_id: null
  user:
    count: 12
    max_id: null
edges:
  click:
    count: 57
