# Keeps a Graph4Rec job's num_nodes up to date with its graph.
name: graph4rec_counts
id_type: int
edges:
  u2click2i: {path: data/u2click2i.txt, header: false, src_type: u, dst_type: i}
nodes:
  u: {path: data/node_types.txt, format: graph4rec_nodes, id: id, where: {type: u}}
  i: {path: data/node_types.txt, format: graph4rec_nodes, id: id, where: {type: i}}
models:
  main: {algorithm: metapath2vec, metapaths: "u -> i -> u"}
export:
  formats: [parquet, graph4rec]
propagate:
  - file: graphsage.yaml
    set:
      # Graph4Rec has one table for all types, indexed by ID.
      num_nodes: "{{ [nodes.u.max_id, nodes.i.max_id] | max + 1 }}"
