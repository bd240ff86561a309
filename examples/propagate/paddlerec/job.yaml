# Keeps a PaddleRec SR-GNN job's two counts up to date, so that nobody copies them from config.txt by hand.
name: paddlerec_counts
id_type: int
sessions: {path: data/train, format: paddlerec}
models:
  main: {algorithm: srgnn}
propagate:
  - file: config.yaml
    set:
      hyper_parameters.sparse_feature_number: "{{ nodes.item.max_id + 1 }}"
      hyper_parameters.corpus_size: "{{ sessions.num_examples }}"
  - template: config.txt.j2
