"""The export stage: one shard's part files, written straight into the version's folder.

A shard holds one piece at a time, so its memory does not grow with the table. What it writes follows from
committed stages alone, so two attempts at a shard write the same bytes and cannot damage each other.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from graphmill import progress
from graphmill.export.configs import render_configs
from graphmill.export.formats import encode_part
from graphmill.export.pieces import pieces_of, read_ids, read_vectors
from graphmill.store.outputs import Exported
from graphmill.store.parts import parquet_bytes
from graphmill.store.records import json_bytes, write_file
from graphmill.store.run import Run

METRICS_VERSION = 1


def export_shard(run: Run, shard: int) -> Exported:
    config = run.config
    folder = run.versions.folder(run.versions.reserve(run.plan.date, run.version_key))
    files = [write_file(folder, path, data) for path, data in _small_files(run)] if shard == 0 else []
    counts: dict[str, Counter[str]] = {model: Counter() for model in config.models}
    pieces = pieces_of(run)[shard :: config.export.shards]
    for done, piece in enumerate(pieces):
        progress.report(done / len(pieces), f"part {done + 1} of {len(pieces)}")
        ids = read_ids(run, piece)
        nodes = pa.table({"id": ids, "index": np.arange(piece.start, piece.stop)})
        files.append(write_file(folder, piece.path("nodes"), parquet_bytes(nodes)))
        for model in config.models:
            vectors, trained = read_vectors(run, model, piece)
            statuses = pa.array(np.where(trained, "trained", "cold"))
            counts[model].update(statuses.to_pylist())
            for format in dict.fromkeys(["parquet", *config.export.formats]):
                for kind, ending, data in encode_part(format, ids, vectors, statuses):
                    files.append(write_file(folder, piece.path(f"{model}/{kind}", ending), data))
    return Exported(files=files, statuses={model: dict(count) for model, count in counts.items()})


def _small_files(run: Run) -> Iterator[tuple[str, bytes]]:
    yield "stats.json", json_bytes(run.graph.output.stats)
    for name, text in render_configs(run).items():
        yield f"configs/{name}", text.encode()
    for model in run.config.models:
        metrics = {"format_version": METRICS_VERSION, **run.train(model).output.metrics}
        yield f"{model}/metrics.json", json_bytes(metrics)
