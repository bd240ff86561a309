name: job
edges:
  link: {path: "clicks/dt={date}"}
validation: {drop: [src_missing]}
export: {shards: 1}
models:
  main: {algorithm: deepwalk, dim: 4}
