name: job
window_days: 2
edges:
  click: {path: "clicks/{date}.csv", src: user, dst: item, src_type: user, dst_type: item}
delete:
  item: {path: "forget/{date}.txt"}
validation: {accept: [two_spellings]}
export: {shards: 1}
models:
  main:
    algorithm: item_knn
    topk:
      for_user: {from: user, to: item, k: 3}
