# A synthetic shop. `make demo` generates data/ with shop_data.py, and runs this config as an Airflow DAG.
name: shop
workdir: work
schedule: "0 2 * * *" # in UTC, unless `timezone` is set. The run reads the day that has just ended
window_days: 7

edges:
  # The log has a row for each view, cart and buy. The weights of duplicate edges are summed.
  click:
    path: data/logs/dt={date}/
    src: user_id
    dst: sku
    src_type: user
    dst_type: item
    time: ts
    event: event
    event_weights: {view: 1, cart: 2, buy: 4}
    half_life_days: 7
  made_by:
    path: data/catalog/dt={date}/
    src: sku
    dst: brand
    src_type: item
    dst_type: brand

# The catalog's columns are what the rules of a list can name. The home page shows the titles.
nodes:
  item: {path: "data/catalog/dt={date}/", id: sku, title: title}

# Through these, the blend can list a new product before anyone has clicked on it.
features:
  item: {path: "data/catalog/dt={date}/", id: sku, text: [title], slots: [brand, department]}

# The run stops, and yesterday's version stays live, if the day's row count is unusual or the model has learnt nothing.
evaluate: {holdout: click, k: 20}

models:
  lists:
    algorithm: blend
    topk:
      for_user:
        from: user
        to: item
        k: 10
        exclude: [click]
        where: {in_stock: true}
        max_per: {brand: 3}
        boost: [{where: {price: {min: 150}}, by: 1.2}]
        explain: true
  # Vectors, for search and for the ranker.
  walks:
    algorithm: metapath2vec
    dim: 64
    metapaths:
      - user -click-> item -click-> user
      - item -made_by-> brand -made_by-> item
    warm_start: true
    topk:
      similar: {from: item, to: item, k: 10, where: {in_stock: true}}

export:
  shards: 2
  formats: [parquet, npy]

# Each version gets a copy of the ranker's config with that day's counts.
propagate:
  - file: ranker/config.yaml
    set:
      model.num_users: "{{ nodes.user.count }}"
      model.num_items: "{{ nodes.item.count }}"
      training.num_examples: "{{ edges.click.count }}"
