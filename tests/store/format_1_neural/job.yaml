name: job
edges:
  link: {path: edges.csv, src_type: item, dst_type: item}
sessions: {path: sessions.txt, format: lines}
models:
  next: {algorithm: srgnn, dim: 4, warm_start: true}
  sage: {algorithm: graphsage, dim: 4, warm_start: true}
export: {shards: 1}
