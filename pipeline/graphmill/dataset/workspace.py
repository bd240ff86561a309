"""What the tasks of one graph build share: how IDs are held, where a node belongs, and the files between jobs."""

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

NO_BLOCK = -1  # as the sender of a node that comes from a list


class NodeList(NamedTuple):
    """A stored table with `type` and `id`. One of clicked items also has `degree`."""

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

    @property
    def scratch(self) -> str:
        return f"{self.attempt}/scratch"

    def end_types(self, end: str) -> Array:
        """For each relation, the number of its `src` or `dst` type."""
        kinds = [getattr(relation, f"{end}_type") for relation in self.relations.values()]
        return np.array([self.node_types.index(kind) for kind in kinds], np.int16)

    def tasks_for(self, hashes: Array) -> Array:
        tasks: Array = hashes % np.uint64(self.num_tasks)
        return tasks

    def to_homes(self, nodes: pa.RecordBatch, sender: int, **columns: Array) -> tuple[pa.RecordBatch, Array]:
        """Address nodes to the tasks that gather all that is known of them, with a place for a reply to go to."""
        count, types, ids = len(nodes), nodes["type"], nodes["id"]
        hashes = nodes["hash"].to_numpy() if "hash" in nodes.schema.names else hash_nodes(types.to_numpy(), ids)
        reply_to = {"sender": np.full(count, sender, np.int32), "place": np.arange(count, dtype=np.int32)}
        return pa.record_batch({"type": types, "id": ids, **reply_to, **columns}), self.tasks_for(hashes)

    def read_list(self, listed: NodeList) -> Iterator[pa.RecordBatch]:
        """Without the users of a click log, who can be deleted but are no nodes."""
        table = read_table(listed.root, listed.part, ["type", "id", *["degree"] * listed.has_degrees])
        table = table.filter(pc.field("type") < len(self.node_types))
        types = {"type": pa.int16(), "id": self.id_type, "degree": pa.int64()}
        cast = table.cast(pa.schema((name, types[name]) for name in table.column_names))
        yield from cast.combine_chunks().to_batches() if len(cast) else ()

    def save(self, name: str, task: int, rows: pa.RecordBatch) -> StoredArray:
        stem = f"{self.scratch}/{name}-{task:05d}-{task_name()}"
        return write_array(self.root, stem, np.frombuffer(serialize(rows), np.uint8))

    def load(self, stored: StoredArray) -> pa.RecordBatch:
        return pa.ipc.open_stream(pa.py_buffer(read_array(self.root, stored))).read_next_batch()
