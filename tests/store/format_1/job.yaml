name: job
edges:
  link: {path: edges.csv}
models:
  main: {algorithm: deepwalk, dim: 4, warm_start: true, topk: {similar: {k: 2}}}
export: {shards: 1}
