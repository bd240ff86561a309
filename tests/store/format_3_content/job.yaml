name: job
edges:
  click:
    {path: clicks.csv, src: user, dst: item, time: time, src_type: user, dst_type: item,
     event: event, event_weights: {click: 1, shown: 0}}
nodes:
  item: {path: catalog.csv, id: item}
features:
  item: {path: catalog.csv, id: item, text: title, dense: price}
evaluate: {holdout: click, fraction: 0.1}
export: {shards: 1}
models:
  main:
    algorithm: blend
    topk:
      for_user: {from: user, to: item, k: 5, exclude: [click]}
      similar: {from: item, to: item, k: 3}
