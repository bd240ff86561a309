name: job
edges:
  click: {path: clicks.csv, src: user, dst: item, time: time, src_type: user, dst_type: item}
nodes:
  item: {path: catalog.csv, id: item}
evaluate: {holdout: click, fraction: 0.1}
export: {shards: 1}
models:
  main:
    algorithm: blend
    topk:
      for_user: {from: user, to: item, k: 3, exclude: [click], where: {in_stock: "yes"}}
