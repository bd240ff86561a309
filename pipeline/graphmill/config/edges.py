"""The `edges` section: one entry for each relation."""

import re
from typing import Annotated, NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from graphmill.config.base import OneOrMore, Word
from graphmill.config.files import FileOptions

_DATE_PARAMETER = re.compile(r"(?<![:\w]):date\b")  # and not the cast ::date

MAX_EDGE_TYPES = 20_000  # of one relation

Column = NonNegativeInt | str
Paths = Annotated[list[str], OneOrMore, Field(min_length=1)]


class Relation(FileOptions):
    #: A file, folder, glob or lake table, or a list of them. `{date}` stands for each day of the window.
    path: Annotated[list[str], OneOrMore] = []
    #: A Spark query to read instead of `path`. If it contains `:date`, it runs for each day of the window.
    sql: str | None = None
    #: The column of source IDs. By default it is the first, unless the column names point to another.
    src: Column | None = None
    #: The column of target IDs. By default it is the second, unless the column names point to another.
    dst: Column | None = None
    src_type: Word = "node"  #: The node type of the source IDs. A node is a (type, ID) pair.
    dst_type: Word = "node"  #: The node type of the target IDs.
    #: The column of edge weights. A row without one weighs 1, and one with 0 was only seen. Duplicates are summed.
    weight: Column | None = None
    #: The column of times. The recommenders learn from it, and the newest edges are held out.
    time: Column | None = None
    directed: bool = False  #: Whether an edge leads only from its source to its target.
    #: The column that names each edge's type, as in a knowledge graph. It may have up to 20,000 values.
    edge_type: Column | None = None
    event: Column | None = None  #: The column of event names, for `event_weights`.
    #: A weight factor for each event, as in `{view: 1, buy: 5, shown: 0, dislike: -1}`. 0 means only seen, and a
    #: negative one means disliked. A row with any other event is rejected.
    event_weights: dict[str, float] = {}
    #: Halve a partition's weights each time it gets this many days older. Needs `{date}` or `:date`.
    half_life_days: PositiveFloat | None = None
    #: With `false`, no model learns from the relation, and it serves only in `exclude` and for its dislikes.
    learn: bool = True

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if bool(self.path) == bool(self.sql):
            raise ValueError("give either path or sql.")
        if self.sql and self.where:
            raise ValueError("where picks rows from files. Put the condition in the query.")
        if (self.event is None) == bool(self.event_weights):
            raise ValueError("event names a column and event_weights weighs its values. Give both or neither.")
        if self.event is not None and self.edge_type is not None:
            raise ValueError("event and edge_type each say what kind a row is. Remove one of the two.")
        if self.learn and self.event_weights and max(self.event_weights.values()) <= 0:
            raise ValueError("no event has a weight above 0, so there is nothing to learn. Add learn: false.")
        if self.half_life_days and not self.is_daily:
            raise ValueError("half_life_days goes by a partition's age. Put {date} in the path, or :date in the query.")
        return self

    @property
    def is_daily(self) -> bool:
        return any("{date}" in path for path in self.path) or bool(_DATE_PARAMETER.search(self.sql or ""))

    @property
    def is_timed(self) -> bool:
        """Without a column of times, a row has the date of its partition."""
        return self.time is not None or self.is_daily

    @property
    def is_weighted(self) -> bool:
        return self.weight is not None or bool(self.event_weights or self.half_life_days)

    @property
    def has_dislikes(self) -> bool:
        return any(weight < 0 for weight in self.event_weights.values())

    @property
    def columns(self) -> dict[str, int | str]:
        """The column that plays each role."""
        roles = {"src": self.src, "dst": self.dst, "weight": self.weight, "time": self.time}
        roles |= {"event": self.event, "edge_type": self.edge_type}
        return {"src": 0, "dst": 1} | {role: column for role, column in roles.items() if column is not None}

    @property
    def symmetric(self) -> bool:
        """Whether `a, b` and `b, a` are the same edge."""
        return not self.directed and self.src_type == self.dst_type


class Direction(NamedTuple):
    """One way of crossing a relation. A symmetric relation has only the forward one."""

    relation: str
    backward: bool
    src_type: str
    dst_type: str


def directions(name: str, relation: Relation) -> list[Direction]:
    forward = Direction(name, False, relation.src_type, relation.dst_type)
    backward = Direction(name, True, relation.dst_type, relation.src_type)
    return [forward] if relation.symmetric else [forward, backward]


def directions_between(edges: dict[str, Relation], src_type: str, dst_type: str) -> list[Direction]:
    """Between nodes of one type, a directed relation leads only where its arrows point."""
    ways = (way for name, relation in edges.items() for way in directions(name, relation))
    return [way for way in ways if way[2:] == (src_type, dst_type) and not (way.backward and src_type == dst_type)]


def open_directions(edges: dict[str, Relation]) -> list[Direction]:
    """The directions that a walk may take without being told to go against an arrow."""
    return [
        direction
        for name, relation in sorted(edges.items())
        for direction in directions(name, relation)
        if relation.learn and not (direction.backward and relation.directed)
    ]
