"""For a warm start: which node of the parent version each row starts from, and which nodes are carried."""

import datetime as dt
import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from graphmill.dataset.nodes import ID_LIST, read_nodes
from graphmill.spark.jobs import Batches, consume, query, scan, scan_parts, task_name
from graphmill.spark.partitioning import repartition_by_id
from graphmill.spark.session import LazySpark
from graphmill.store.chunks import id_type
from graphmill.store.csr import read_arcs
from graphmill.store.location import Location
from graphmill.store.outputs import Csr, WarmStartMap, WarmStartPart
from graphmill.store.parts import parquet_bytes, read_table
from graphmill.store.records import StoredFile, write_file
from graphmill.store.run import Run

_MAX_NEIGHBORS = 16
_PARTS_PER_TASK = 32
_LINKS_PER_PART = 1 << 17  # a rank holds a vector for each

# A part of the parent: its node type, its embeddings and its state.
_Part = tuple[str, StoredFile, StoredFile]


def map_to_parent(run: Run, model: str, spark: LazySpark, attempt: str) -> WarmStartMap:
    graph, session, parent = run.graph, spark.session, str(run.parent_of(model))
    files = {file.path: file for file in run.versions.manifest(parent).files}
    parts = [
        (kind.name, files[path.replace("/state/", "/embeddings/", 1)], state)
        for kind in graph.types
        for path, state in files.items()
        if path.startswith(f"{model}/state/{kind.name}/")
    ]
    spark.size_shuffles(graph.num_nodes + 2 * graph.stats["num_edges"])
    views = {
        "parent_nodes": _parent_nodes(session, run, model, parts),
        "nodes": read_nodes(session, run.dataset.folder, graph.types),
        # A model that is fitted afresh does not start a new node from its neighbours.
        "arcs": _arcs(session, run).limit(0)
        if run.config.models[model].engine != "distributed"
        else _arcs(session, run),
        "deleted": scan_parts(session, run.validate.folder, run.validate.output.deleted, ID_LIST),
    }
    links = query(session, "link_to_parent", views, max_neighbors=_MAX_NEIGHBORS)
    num_tasks = max(1, math.ceil(len(parts) / _PARTS_PER_TASK))
    write = partial(_write, root=run.inherit(model).folder, attempt=attempt, parts=parts)
    entries = consume(repartition_by_id(links, num_tasks, links["part"]), write, WarmStartPart)
    return WarmStartMap(parts=sorted(entries, key=lambda each: each.links.path))


def _parent_nodes(session: SparkSession, run: Run, model: str, parts: list[_Part]) -> DataFrame:
    folder, types = run.versions.folder(str(run.parent_of(model))), run.graph.types
    oldest = run.plan.date - dt.timedelta(run.config.models[model].inputs().carry_days)

    def read(item: tuple[int, _Part]) -> Batches:
        number, (name, _, state) = item
        kind = [each.name for each in types].index(name)
        nodes = read_table(folder, state, ["id", "last_seen"])
        same_id_type = nodes["id"].type == id_type(types[kind])
        columns = {
            "part": np.full(len(nodes), number, np.int32),
            "place": np.arange(len(nodes), dtype=np.int32),
            "type": np.full(len(nodes), kind, np.int32),
            "id": nodes["id"].cast(pa.string()),
            "can_be_carried": pc.and_(pc.greater_equal(nodes["last_seen"], oldest), same_id_type),
        }
        yield from pa.table(columns).filter(nodes["last_seen"].is_valid()).to_batches()

    schema = "part int, place int, type int, id string, can_be_carried boolean"
    return scan(session, list(enumerate(parts)), read, schema)


def _arcs(session: SparkSession, run: Run) -> DataFrame:
    root, num_shards = run.dataset.folder, run.graph.num_shards

    def read(csr: Csr) -> Batches:
        src, dst = read_arcs(root, csr, num_shards)
        yield from pa.table({"src": src.astype(np.int32), "dst": dst}).to_batches(65536)

    shards = [csr for each in run.graph.adjacencies for csr in each.shards]
    return scan(session, shards, read, "src int, dst int")


def _write(batches: Batches, root: Location, attempt: str, parts: list[_Part]) -> Iterator[WarmStartPart]:
    if not (collected := list(batches)):
        return
    table = pa.Table.from_batches(collected)
    for number in table["part"].unique().to_pylist():
        links = table.filter(pc.field("part") == number).drop("part")
        links = links.sort_by([("row", "ascending"), ("place", "ascending")])
        kind, embeddings, state = parts[number]
        # Carried nodes sort first, and a part has fewer nodes than an entry has links, so they stay together.
        for start in range(0, len(links), _LINKS_PER_PART):
            chunk, path = links.slice(start, _LINKS_PER_PART), f"links-{number:05d}-{start:010d}-{task_name()}"
            yield WarmStartPart(
                type=kind,
                embeddings=embeddings,
                state=state,
                links=write_file(root, f"{attempt}/{path}.parquet", parquet_bytes(chunk)),
                num_departed=int((chunk["row"].to_numpy() < 0).sum()),
            )
