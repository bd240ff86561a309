"""The export stage: one shard's part files, written straight into the version's folder.

A shard holds one chunk at a time, besides the arrays that its models' scorers read. What it writes follows
from committed stages alone, so two attempts at a shard write the same bytes and cannot damage each other.
"""

import gc
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pyarrow as pa

from graphmill.config.model import regular_models
from graphmill.config.propagate import training_config
from graphmill.export.configs import render_configs
from graphmill.export.directory import directories
from graphmill.export.formats import encode_part, status_names
from graphmill.export.list_rules import rule_files
from graphmill.export.metrics import model_metrics
from graphmill.export.networks import predictions, relation_vectors, weight_files
from graphmill.export.state import CarriedNodes, carried_parts, make_state, read_carried
from graphmill.ranking.lists.sessions import SessionBatch, session_batches
from graphmill.ranking.lists.tables import ListExporter
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime import progress
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import NodeChunk, chunks_of, read_chunk_ids, spans_of
from graphmill.store.lists import default_list_path
from graphmill.store.outputs import Exported, Status
from graphmill.store.parts import parquet_bytes
from graphmill.store.records import StoredFile, json_bytes, read_file, write_file
from graphmill.store.run import Run

_Part = NodeChunk | CarriedNodes | SessionBatch


def export_shard(run: Run, shard: int, attempt: str = "") -> Exported:
    if shard and run.config.lists:
        gc.collect()  # a model and its scorer refer to each other, so an earlier shard's may still be in memory
    models = regular_models(run.config.models)
    writer, parts = _Writer(run, models), _parts(run, models)[shard :: run.export_shards]
    if shard == 0:
        writer.write_shared_files()
        writer.write_model_files()
    for chunk in (part for part in parts if isinstance(part, NodeChunk)):
        writer.write_nodes(chunk)
    return writer.write_parts(parts)


def export_shadow(run: Run, model: str, attempt: str = "") -> Exported:
    """All of one shadow, and no file that another model needs."""
    writer = _Writer(run, [model])
    writer.write(f"configs/{model}.yaml", training_config(run.config, model, run.graph.stats).encode())
    writer.write_model_files()
    return writer.write_parts(_parts(run, [model]))


def _parts(run: Run, models: Collection[str]) -> list[_Part]:
    chunks = [chunk for kind in run.graph.types for chunk in chunks_of(run, kind)]
    carried = [part for model in models for part in carried_parts(run, model)]
    return [*chunks, *carried, *(batch for batch in session_batches(run) if batch.model in models)]


class _Writer:
    def __init__(self, run: Run, names: Collection[str]) -> None:
        self._run, self._folder = run, run.versions.folder(run.versions.reserve(run.plan.date, run.version_key))
        self.files: list[StoredFile] = []
        self._models = {name: run.config.models[name] for name in names}
        self.statuses = {name: Counter[str]() for name in names}
        models, stored = run.config.models, cache(partial(TrainedModel, run))
        self._lists = cache(lambda model, name: ListExporter(stored(model, models[model].topk[name].metric), name))

    def write_shared_files(self) -> None:
        run = self._run
        self.write("stats.json", json_bytes(run.graph.stats))
        for name, text in render_configs(run).items():
            self.write(f"configs/{name}", text.encode())
        for path, data in directories(run):
            self.write(path, data)

    def write_model_files(self) -> None:
        run = self._run
        for model, settings in self._models.items():
            indexes = run.list_plan(model).output.indexes if settings.topk else {}
            self.write(f"{model}/metrics.json", json_bytes(model_metrics(run, model)))
            for path, data in weight_files(run, model):
                self.write(path, data)
            for path, data in (file for name in settings.topk for file in rule_files(run, model, name)):
                self.write(path, data)
            for name in (name for name, each in settings.topk.items() if each.fallback):
                self.write(default_list_path(model, name), parquet_bytes(self._lists(model, name).default_list()))
            for name in (name for name in indexes if settings.topk[name].publish_index):
                for number, file in enumerate(indexes[name].files):
                    self.write(
                        f"{model}/index/{name}/part-{number:05d}.faiss", read_file(run.list_plan(model).folder, file)
                    )

    def write_nodes(self, chunk: NodeChunk) -> None:
        nodes = pa.table({"id": read_chunk_ids(self._run, chunk), "index": np.arange(chunk.start, chunk.stop)})
        self._write_table(f"nodes/{chunk.type.name}", chunk.number, nodes)

    def write_parts(self, parts: list[_Part]) -> Exported:
        """Returns all that this writer has written."""
        for done, part in enumerate(parts):
            progress.report(done / len(parts), f"part {done + 1} of {len(parts)}")
            if isinstance(part, NodeChunk):
                self.write_chunk(part)
            elif isinstance(part, CarriedNodes):
                self.write_carried(part)
            else:
                self.write_session_batch(part)
        return Exported(files=self.files, statuses={model: dict(count) for model, count in self.statuses.items()})

    def write_chunk(self, chunk: NodeChunk) -> None:
        run, kind, ids = self._run, chunk.type.name, read_chunk_ids(self._run, chunk)
        spans = cache(partial(spans_of, run, chunk))
        for model, settings in self._models.items():
            nodes = TrainedModel(run, model).nodes(chunk)
            vectors, statuses = nodes.vectors, nodes.statuses
            state = partial(make_state, run, model, chunk, ids, statuses)
            self._write_model(model, chunk, ids, state, vectors, statuses)
            for relation, table in relation_vectors(run, model, chunk, ids, statuses):
                self.write(
                    f"{model}/relations/{relation}/{kind}/part-{chunk.number:05d}.parquet", parquet_bytes(table, "none")
                )
            if settings.inputs().labels and run.config.labels and run.config.labels.type == kind:
                self._write_table(
                    f"{model}/predictions/{kind}", chunk.number, predictions(run, model, ids, vectors, statuses)
                )
            for name, each in settings.topk.items():
                if each.from_ == kind and not settings.lists_next_items(each):
                    lists = [self._lists(model, name).for_nodes(ids[span], nodes[span]) for span in spans()]
                    self._write_table(f"{model}/topk/{name}", chunk.number, pa.concat_tables(lists))

    def write_session_batch(self, part: SessionBatch) -> None:
        lists = self._lists(part.model, part.name).for_sessions(part)
        self._write_table(f"{part.model}/topk/{part.name}", part.number, lists)

    def write_carried(self, part: CarriedNodes) -> None:
        state, vectors = read_carried(self._run, part)
        statuses = np.full(len(state), Status.carried)
        self._write_model(part.model, part, state["id"].combine_chunks(), lambda: state, vectors, statuses)

    def _write_model(
        self,
        model: str,
        part: NodeChunk | CarriedNodes,
        ids: pa.Array,
        state: Callable[[], pa.Table],
        vectors: Array,
        statuses: Array,
    ) -> None:
        """The state can be as large as the embeddings, so it is read and written beside them."""
        names, state_path = status_names(statuses), f"{model}/state/{part.type.name}/part-{part.number:05d}.parquet"
        self.statuses[model].update(names.to_pylist())
        with ThreadPoolExecutor(1) as background:
            state_file = background.submit(lambda: write_file(self._folder, state_path, parquet_bytes(state(), "none")))
            for format in dict.fromkeys(["parquet", *self._run.config.export.formats]) if vectors.shape[1] else ():
                for path, data in encode_part(format, part.type.name, part.number, ids, vectors, names):
                    self.write(f"{model}/{path}", data)
        self.files.append(state_file.result())

    def _write_table(self, folder: str, number: int, table: pa.Table) -> None:
        self.write(f"{folder}/part-{number:05d}.parquet", parquet_bytes(table))

    def write(self, path: str, data: bytes | memoryview) -> None:
        self.files.append(write_file(self._folder, path, data))
