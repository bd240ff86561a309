name: job
edges:
  fact: {path: facts.csv, src: head, dst: tail, edge_type: kind, directed: true}
models:
  complex: &model
    algorithm: complex
    dim: 4
    warm_start: true
    topk:
      born: {edge_type: born_in, k: 2, exclude: fact}
  distmult: {<<: *model, algorithm: distmult}
  transe: {<<: *model, algorithm: transe}
