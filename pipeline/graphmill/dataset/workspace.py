"""What the tasks of one dataset build share: how IDs are held, where a node belongs, and the files between jobs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import Relation
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import hash_nodes
from graphmill.spark.exchange import serialize
from graphmill.spark.jobs import task_name
from graphmill.store.location import Location
from graphmill.store.outputs import Part, StoredArray
from graphmill.store.parts import read_array, read_table, write_array
from graphmill.store.splits import View

NO_BLOCK = -1  # as the sender of a node that comes from a list


class NodeList(NamedTuple):
    """A stored table with `type` and `id`. One of clicked items also has their degree in each view."""

    root: Location
    part: Part
    deletes: bool = False
    has_degrees: bool = False


@dataclass(frozen=True)
class Workspace:
    root: Location
    attempt: str
    node_types: list[str]
    relations: dict[str, Relation]
    id_type: pa.DataType  # int64 if every type's IDs are integers, and otherwise large_string
    num_tasks: int
    views: list[View]
    unlearnt_owners: list[tuple[str, str]]  # as the config has them
    edge_types: dict[str, list[str]]  # as validation found them

    @property
    def scratch(self) -> str:
        return f"{self.attempt}/scratch"

    @property
    def degree_columns(self) -> dict[View, str]:
        """Their names in a table of nodes."""
        return {view: "degree" if view == "gated" else f"{view}_degree" for view in self.views}

    @property
    def value_columns(self) -> list[str]:
        """What some relation's events have besides their two ends."""
        relations = self.relations.values()
        wanted = {
            "time": any(each.is_timed for each in relations),
            "weight": any(each.is_weighted for each in relations),
            "kind": any(each.event_weights for each in relations) or bool(self.edge_types),
        }
        return [name for name in wanted if wanted[name]]

    def end_types(self, end: str) -> Array:
        """For each relation, the number of its `src` or `dst` type."""
        kinds = [getattr(relation, f"{end}_type") for relation in self.relations.values()]
        return np.array([self.node_types.index(kind) for kind in kinds], np.int16)

    def tasks_for(self, hashes: Array) -> Array:
        tasks: Array = hashes % np.uint64(self.num_tasks)
        return tasks

    def to_owners(self, nodes: pa.RecordBatch, sender: int, **columns: Array) -> tuple[pa.RecordBatch, Array]:
        """Address each node to the task that owns it, with a place for the reply to go to."""
        count, types, ids = len(nodes), nodes["type"], nodes["id"]
        hashes = nodes["hash"].to_numpy() if "hash" in nodes.schema.names else hash_nodes(types.to_numpy(), ids)
        reply_to = {"sender": np.full(count, sender, np.int32), "place": np.arange(count, dtype=np.int32)}
        return pa.record_batch({"type": types, "id": ids, **reply_to, **columns}), self.tasks_for(hashes)

    def read_list(self, listed: NodeList) -> Iterator[pa.RecordBatch]:
        """Without the users of a click log, who can be deleted but are no nodes."""
        types = {"type": pa.int16(), "id": self.id_type}
        if listed.has_degrees:
            types |= dict.fromkeys(self.degree_columns.values(), pa.uint32())
        table = read_table(listed.root, listed.part, list(types)).filter(pc.field("type") < len(self.node_types))
        cast = table.cast(pa.schema((name, types[name]) for name in table.column_names))
        yield from cast.combine_chunks().to_batches() if len(cast) else ()

    def save(self, name: str, task: int, rows: pa.RecordBatch) -> StoredArray:
        stem = f"{self.scratch}/{name}-{task:05d}-{task_name()}"
        return write_array(self.root, stem, np.frombuffer(serialize(rows), np.uint8))

    def load(self, stored: StoredArray) -> pa.RecordBatch:
        return pa.ipc.open_stream(pa.py_buffer(read_array(self.root, stored))).read_next_batch()
