# A synthetic shop. `make demo` generates data/ with shop_data.py, and runs this config as an Airflow DAG.
name: shop
workdir: work
schedule: "0 2 * * *" # in UTC. The run reads the day that has just ended
window_days: 7

edges:
  # A row for each view, cart and buy. Duplicates are summed, so a product that was bought weighs more.
  click:
    path: data/logs/dt={date}/
    src: user_id
    dst: sku
    src_type: user
    dst_type: item
    time: ts
  made_by:
    path: data/catalog/dt={date}/
    src: sku
    dst: brand
    src_type: item
    dst_type: brand

models:
  walks:
    algorithm: metapath2vec
    dim: 64
    metapaths:
      - user -click-> item -click-> user
      - item -made_by-> brand -made_by-> item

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
