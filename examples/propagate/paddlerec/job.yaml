# Replaces copying SR-GNN's two counts from config.txt by hand.
name: paddlerec_counts
id_type: int
edges:
  next_click: {path: data/train, format: paddlerec, src_type: item, dst_type: item}
nodes:
  item: {path: data/train, format: paddlerec_items}
models:
  main: {algorithm: deepwalk, dim: 100}
propagate:
  - file: config.yaml
    set:
      hyper_parameters.sparse_feature_number: "{{ nodes.item.max_id + 1 }}"
      hyper_parameters.corpus_size: "{{ rows.read }}" # each example is one row
  - template: config.txt.j2
