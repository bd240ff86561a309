name: job
edges:
  click: {path: clicks.csv, src: user, dst: item, src_type: user, dst_type: item, time: time}
nodes:
  item: {path: catalog.csv, id: sku, bags: [regions]}
  user: {path: users.csv, id: user}
models:
  main:
    algorithm: item_knn
    topk:
      for_user:
        from: user
        to: item
        k: 6
        exclude: [click]
        where: {price: {min: 2}}
        max_per: {brand: 2}
        same: [regions]
        boost: [{where: {brand: b1}, by: 3}]
        pin: [i6]
        fallback: popular
        new_items: 0.2
      again: {from: user, to: item, only: [click]}
