name: job
edges:
  click: {path: clicks.csv, src: user, dst: item, time: ts, src_type: user, dst_type: item}
export: {shards: 1}
models:
  knn:
    algorithm: item_knn
    topk: {for_user: {from: user, to: item, k: 2, exclude: click}}
  main:
    algorithm: blend
    topk: {for_user: {from: user, to: item, k: 2, exclude: click, explain: true}}
