"""What each stage hands to the next. Stages share these records and nothing else."""

import datetime as dt
from enum import IntEnum
from typing import Any

from graphmill.config.edges import Direction
from graphmill.config.evaluate import GATE_NAMES
from graphmill.config.schema import Config
from graphmill.store.edge_types import EdgeTypes
from graphmill.store.records import Document, Record, StoredFile
from graphmill.store.splits import View


class Part(StoredFile):
    rows: int
    # For parts that feed a GPU, since a core checks it more than twice as fast as SHA-256.
    crc32: int | None = None


class StoredArray(Record):
    dtype: str
    row_shape: tuple[int, ...]
    parts: list[Part]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @staticmethod
    def joined(arrays: "list[StoredArray]") -> "StoredArray":
        return arrays[0].model_copy(update={"parts": [part for each in arrays for part in each.parts]})


class LeftOut(Record):
    """An earlier day of the window whose rows were not used."""

    input: str  # a relation, or the clicks
    date: dt.date
    reason: str  # which quotes no ID, since a version keeps it

    def describe(self, config: Config) -> str:
        return f"{self.date} is left out of {config.title_of(self.input)}: {self.reason}."


class RowCounts(Record):
    read: int
    newest: int | None  # rows read from the data date's own partition, where there is one
    rejected: dict[str, int]  # by reason
    dropped: dict[str, int]
    by_day: dict[dt.date, int] = {}  # the rows read from each day of the window that has any input
    left_out: list[LeftOut] = []

    @property
    def accepted(self) -> int:
        return self.read - sum(self.rejected.values()) - sum(self.dropped.values())


class Check(Record):
    """The result of one expectation or gate. None means that there was too little data to decide."""

    subject: str  # a relation, a table of nodes or a model
    measure: str
    observed: float | None
    rule: str
    passed: bool | None


class Validated(Record):
    # relation (its number), src and dst (text, or int64 if they are integers), weight, time, and kind or
    # edge_type. Rows that count as dropped are here too, if they were only seen (with a weight of 0) or are dislikes
    # (with -1).
    accepted: list[Part]
    rejected: list[Part]  # relation, file, line, reason, value
    counts: dict[str, RowCounts]
    listed: list[Part]  # type (its number), id
    deleted: list[Part]  # likewise
    volume_accepted: str | None  # why a gate on size was overridden, if one had to be
    integer_types: list[str]  # with "session" and "user" where their IDs are
    checks: list[Check]
    data_docs: str
    clicks: list[Part] = []  # session, user, item, time, place, file, line, in_test_file
    features: list[Part] = []  # type, id, name (of the column), dense, text, tokens, values
    edge_types: dict[str, list[str]] = {}  # sorted, for each relation with such a column
    nothing_to_compare: bool = False  # the gates on size are on, and no version came before

    @property
    def left_out(self) -> list[LeftOut]:
        return [day for counts in self.counts.values() for day in counts.left_out]


class NodeType(Record):
    """The nodes of one type, which are one range of rows."""

    name: str
    first_row: int
    count: int
    integer: bool
    parts: list[Part]  # id (as text) and the degree in each view, in row order
    degree_column: str = "degree"  # this view's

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


class EventShard(Csr):
    """Has an entry for each row of the input, oldest first within a pair. A column that says nothing is None.

    A weight of 0 is that of a row which was only seen, or of a dislike which was taken back. One that stands has -1.
    """

    direction: Direction  # the relation's forward one
    times: StoredArray | None = None  # in microseconds
    kinds: StoredArray | None = None  # a place among the sorted names of the relation's `event_weights` or edge types
    splits: StoredArray | None = None
    views: StoredArray | None = None  # the `VIEW_BITS` of those that learn from the event


class SessionPart(Part):
    """In random order: id, user (on each user's latest only), split, items (indices, oldest first), ending."""

    num_users: int


class StoredGraph(Record):
    """One view of the dataset. All views have the same nodes, sessions and features."""

    stats: dict[str, Any]
    types: list[NodeType]
    num_shards: int
    adjacencies: list[Adjacency]
    # Edges between the graph's nodes that training does not see.
    held_out: list[Adjacency]
    pruned: list[Adjacency]
    # The pairs with a row that was only seen, and those with a dislike that stands. They are the same in all views.
    seen: list[Adjacency] = []
    disliked: list[Adjacency] = []
    sessions: list[SessionPart] = []
    features: list[Part] = []  # row, name, dense, text, tokens and values, with the name and the tokens hashed
    edge_types: dict[str, list[str]] = {}  # sorted, for each relation with such a column

    @property
    def num_nodes(self) -> int:
        return int(self.stats["num_nodes"])

    def type_named(self, name: str) -> NodeType:
        return next(kind for kind in self.types if kind.name == name)

    def shards_of(self, direction: Direction, *among: list[Adjacency]) -> list[Csr]:
        """A direction's shards among the given kinds of edge, or else among those that training sees."""
        adjacencies = [each for kind in among or [self.adjacencies] for each in kind]
        return [csr for each in adjacencies if each.direction == direction for csr in each.shards]


class StoredDataset(Record):
    views: dict[View, StoredGraph]
    events: list[EventShard]
    content: str = ""  # a fingerprint of the nodes, events, sessions and features, whatever files they came from

    @classmethod
    def of_graph(cls, graph: StoredGraph) -> "StoredDataset":
        """A version of format 1 or 2 has kept only a graph. Each of its edges stands for one event with no time."""
        forward = (each for each in graph.adjacencies if not each.direction.backward)
        events = [EventShard(**dict(csr), direction=each.direction) for each in forward for csr in each.shards]
        return cls(views={"gated": graph}, events=events)


class Visits(Record):
    """How often some consecutive walks meet each row: one column, or for LINE one as a source and one as a target."""

    num_walks: int
    counts: StoredArray


class Walks(Record):
    """Walks in shuffled order, as rows padded with -1. LINE's samples are walks of two nodes.

    SR-GNN's are a session's clicks so far and then the next, padded on the left.
    """

    walks: StoredArray
    per_epoch: int
    short: int  # how many met a dead end
    visits: list[Visits] = []  # from the first walk on. The trainer counts whatever they leave out


class LabelSplit(IntEnum):
    train = 0
    validation = 1
    test = 2


class Labelled(Record):
    classes: list[str]
    labels: StoredArray  # [labels, 3]: row, class and `LabelSplit`, sorted
    several: bool  # whether some node has more than one


class WarmStartPart(Record):
    """The rows of this run that start from one part file of the parent version."""

    type: str
    embeddings: StoredFile  # in the parent's folder
    state: StoredFile
    links: StoredFile  # place (in the parent's part), row (-1 if carried), share, own (not a neighbour's)
    num_departed: int


class WarmStartMap(Record):
    parts: list[WarmStartPart]


class Status(IntEnum):
    """Where a node's vector comes from. Its name is published, and its number is stored between stages."""

    cold = 0
    inferred = 1
    carried = 2
    trained = 3


STATUS_NAMES = [status.name for status in Status]  # by number
# The nodes that a list may hold: those that are in today's data, with a vector of their own.
LISTABLE = (Status.trained, Status.inferred)


class TablePartition(Record):
    table: str
    partition: int
    rows: StoredArray  # the rows `partition`, `partition + num_partitions`, and so on


class Tables(Record):
    num_partitions: int
    partitions: list[TablePartition]


class Trained(Record):
    tables: Tables  # the model's own, and "status"
    vectors: list[str]  # the tables that, side by side, are the embedding
    metrics: dict[str, Any]
    weights: dict[str, StoredArray] = {}  # what is learnt beside the tables
    relations: list[str] = []  # those with vectors of their own, in the table `relation_table(name)`
    context_share: float = 0  # how much of the context table a walk model's `input` holds
    edge_types: EdgeTypes | None = None  # those with vectors, in the weight `EDGE_VECTORS`


def relation_table(relation: str) -> str:
    return f"relation-{relation}"


class ValidationResults(Document):
    """Stored among the Data Docs, whose own pages show nothing without scripts."""

    checks: list[Check]
    volume_accepted: str | None = None


class Evaluated(Record):
    metrics: dict[str, Any]
    checks: list[Check]

    @property
    def failed(self) -> list[Check]:
        return [each for each in self.checks if each.passed is False]

    @property
    def undecided(self) -> list[str]:
        """The thresholds that had too few held-out cases. For a default gate that is usual in a small shop."""
        unasked = "spread", *GATE_NAMES
        return [each.measure for each in self.checks if each.passed is None and each.measure not in unasked]


class Index(Record):
    """A faiss index for one top-K list, in files that share their centroids."""

    files: list[StoredFile]
    num_probes: int
    recall: float | None  # against exact search, on a sample of the nodes


class Baselines(Record):
    fallbacks: dict[str, StoredArray] = {}  # the targets' popularity, by list with a fallback
    arrays: dict[str, dict[str, StoredArray]] = {}  # of the baselines, by list that is tested


class Allocation(Record):
    """All the lists of one name, under `max_lists`."""

    arrays: dict[str, StoredArray]
    num_lists: int
    num_short: int
    num_entries: int


class ListPlan(Record):
    indexes: dict[str, Index]  # by list; one that is searched exactly has none
    member_indexes: dict[str, dict[str, Index]] = {}  # of a blend, by list and then by member
    rules: dict[str, dict[str, StoredArray]] = {}  # by list: the arrays of its `ListRules`
    allocations: dict[str, Allocation] = {}  # by list with `max_lists`


class Catalogue(Record):
    tables: dict[str, StoredFile]  # by node type: a row for each node, with the columns of rules and titles


class Exported(Record):
    """The files that one shard wrote, relative to the version's folder."""

    files: list[StoredFile]
    statuses: dict[str, dict[str, int]]  # by model, then status
