# Keeps an Euler job's --max_id up to date with its graph.
name: euler_counts
id_type: int
edges:
  link: {path: "data/*.json", format: euler_edges, weight: weight, directed: true}
nodes:
  node: {path: "data/*.json", format: euler_nodes, id: id}
models:
  main: {algorithm: line, order: 1}
export:
  formats: [parquet, euler]
propagate:
  - template: train.sh.j2
    output: train.sh
