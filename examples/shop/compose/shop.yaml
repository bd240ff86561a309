# The synthetic shop for docker-compose.yaml: Spark on the cluster, and results in the bucket.
# ../shop.yaml explains the rest.
name: shop
workdir: s3://graphmill/work
window_days: 7

edges:
  click: {path: "/data/shop/logs/dt={date}/", src: user_id, dst: sku, src_type: user, dst_type: item, time: ts}
  made_by: {path: "/data/shop/catalog/dt={date}/", src: sku, dst: brand, src_type: item, dst_type: brand}

nodes:
  item: {path: "/data/shop/catalog/dt={date}/", id: sku, title: title}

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
  walks:
    algorithm: metapath2vec
    dim: 64
    metapaths:
      - user -click-> item -click-> user
      - item -made_by-> brand -made_by-> item
    warm_start: true
    topk:
      similar: {from: item, to: item, k: 10, where: {in_stock: true}}

spark:
  master: spark://spark-master:7077

# With `docker compose --profile gpu up`, this sends training to the GPU worker:
# train: {queue: gpu}

# With `docker compose --profile sinks up`, this serves the lists from Postgres and Redis:
# sinks:
#   database: {url: "postgresql://shop:${POSTGRES_PASSWORD}@sink-postgres/shop", vectors: [walks.item]}
#   cache: {url: "redis://:${REDIS_PASSWORD}@sink-redis:6379/0"}
