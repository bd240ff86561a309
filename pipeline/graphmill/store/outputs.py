"""What each stage hands to the next. Stages share these records and nothing else."""

from typing import Any

from graphmill.config.edges import Direction
from graphmill.store.records import Record, StoredFile


class Part(StoredFile):
    rows: int


class StoredArray(Record):
    dtype: str
    row_shape: tuple[int, ...]
    parts: list[Part]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)


class RowCounts(Record):
    read: int
    rejected: dict[str, int]  # by reason
    dropped: dict[str, int]

    @property
    def accepted(self) -> int:
        return self.read - sum(self.rejected.values()) - sum(self.dropped.values())


class Check(Record):
    """The result of one expectation."""

    relation: str
    measure: str
    observed: float
    rule: str
    passed: bool


class Validated(Record):
    accepted: list[Part]  # relation (its number), src, dst, weight, time
    rejected: list[Part]  # relation, file, line, reason, value
    counts: dict[str, RowCounts]
    integer_types: list[str]
    checks: list[Check]
    data_docs: str


class NodeType(Record):
    """The nodes of one type, which are one range of rows."""

    name: str
    first_row: int
    count: int
    integer: bool
    parts: list[Part]  # id (as text) and degree, in row order

    @property
    def stop_row(self) -> int:
        return self.first_row + self.count


class Csr(Record):
    """The arcs that leave the rows `first_row`, `first_row + shards`, and so on."""

    first_row: int
    offsets: StoredArray
    neighbors: StoredArray  # rows, ascending for each source
    weights: StoredArray | None  # None where every arc weighs 1


class Adjacency(Record):
    direction: Direction
    shards: list[Csr]  # empty ones are left out


class Graph(Record):
    stats: dict[str, Any]
    types: list[NodeType]
    num_shards: int
    adjacencies: list[Adjacency]

    @property
    def num_nodes(self) -> int:
        return int(self.stats["num_nodes"])

    def type_named(self, name: str) -> NodeType:
        return next(kind for kind in self.types if kind.name == name)

    def shards_of(self, direction: Direction) -> list[Csr]:
        return next(each.shards for each in self.adjacencies if each.direction == direction)


class Walks(Record):
    """Walks in shuffled order, as rows padded with -1. LINE's samples are walks of two nodes."""

    walks: StoredArray
    per_epoch: int
    short: int  # how many met a dead end


class TablePartition(Record):
    table: str
    partition: int
    rows: StoredArray  # the rows `partition`, `partition + num_partitions`, and so on


class Tables(Record):
    num_partitions: int
    partitions: list[TablePartition]


class Trained(Record):
    tables: Tables  # the model's own, and "trained": whether training touched each row
    vectors: list[str]  # the tables that, side by side, are the embedding
    metrics: dict[str, Any]


class Exported(Record):
    """The files that one shard wrote, relative to the version's folder."""

    files: list[StoredFile]
    statuses: dict[str, dict[str, int]]  # by model, then status
