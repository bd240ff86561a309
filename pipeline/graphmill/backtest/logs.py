"""One input of a config, read as a run reads it, and the pairs of IDs in its valid rows."""

import datetime as dt
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import Relation
from graphmill.config.schema import Config
from graphmill.config.sessions import USER, Sessions
from graphmill.ingest.partitions import find_input
from graphmill.ingest.read.integers import parse_integers
from graphmill.ingest.read.rules import DISLIKED, IdRule, classify_rows
from graphmill.ingest.sources import Origin, RunInput
from graphmill.spark.session import LazySpark
from graphmill.store.deletions import Deletions
from graphmill.store.run import QUERY_BYTES, home_of

_TEXT = ("src", "dst", "user", "weight", "event", "edge_type", "problem", "text")
ROWS = pa.schema(
    dict.fromkeys(_TEXT, pa.string()) | {"time": pa.int64(), "place": pa.float64(), "factor": pa.float64()}
)
_QUERY_BATCH = 65536


def only_input(config: Config, name: str, **changes: object) -> Config:
    """A config that reads one day of this input and nothing else, with these changes to the input's settings."""
    settings = config.inputs[name].model_copy(update=changes)
    alone: dict[str, object] = {"sessions": None, "labels": None, "window_days": 1}
    alone |= {section: {} for section in ("edges", "features", "nodes", "delete")}
    if isinstance(settings, Sessions):
        return config.model_copy(update=alone | {"sessions": settings.model_copy(update={"test_path": []})})
    return config.model_copy(update=alone | {"edges": {name: settings}})


class LogReader:
    """Reads the one input of a config from `only_input`."""

    def __init__(self, config: Config, date: dt.date) -> None:
        self._config, self._input = config, RunInput(config, date, *find_input(config, date))

    @property
    def integer_types(self) -> set[str]:
        """A query shows them only once it has been read."""
        return self._input.integer_types & set(self._config.id_types)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """With the columns `ROWS`. Bad rows are among them."""
        for source in self._input.sources:
            for batch in source.read(self._input.integer_types):
                yield _as_rows(batch)
        for origin in self._input.origins:
            if isinstance(origin.settings, Relation) and origin.settings.sql:
                yield from self._query(origin, origin.settings)

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), ROWS)

    def _query(self, origin: Origin, relation: Relation) -> Iterator[pa.RecordBatch]:
        from graphmill.ingest.queries import query_rows

        spark = LazySpark(self._config.spark, home_of(self._config) / "query.log", QUERY_BYTES)
        with closing(spark), spark.explaining_failures():
            frame, integer_roles = query_rows(spark.session, origin.relation, relation, origin.date)
            self._input.infer_id_types(relation, integer_roles)
            rows, schema = frame.toLocalIterator(), pa.schema([ROWS.field(role) for role in frame.columns])
            while some := [row.asDict() for row in islice(rows, _QUERY_BATCH)]:
                yield _as_rows(origin.conform(pa.RecordBatch.from_pylist(some, schema)))


def _as_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    if "edge_type" not in batch.schema.names:  # a row may not lack one, and nothing reads this one
        batch = batch.append_column("edge_type", pa.repeat("", len(batch)))
    return batch.select(ROWS.names).cast(ROWS)


def canonical(ids: pa.Array, integer: bool) -> pa.Array:
    """As text, and an integer in its one spelling. What is no integer stays as it is, and so matches no node."""
    return pc.coalesce(parse_integers(ids).cast(pa.string()), ids) if integer else ids


def valid_pairs(
    rows: pa.Table, config: Config, name: str, integer_types: Collection[str], deletions: Deletions
) -> pa.Table:
    """The `src`, `dst` and `event` of the rows that a run would accept, as text. The source of a click is its user.

    A pair is left out if any of its rows is a dislike.
    """
    settings = config.inputs[name]
    if isinstance(settings, Relation):
        kinds = {"src": settings.src_type, "dst": settings.dst_type}
    else:
        kinds = {"src": USER, "dst": settings.item_type}
        rows = rows.drop_columns("src").rename_columns({"user": "src"})
    rules = {
        end: IdRule(kind in integer_types, config.max_id_of(kind) if kind in config.node_types else None)
        for end, kind in kinds.items()
    }
    as_text = pa.schema(dict.fromkeys([*kinds, "event", "reason"], pa.string()))
    batches = (classify_rows(batch, rules).select(as_text.names).cast(as_text) for batch in rows.to_batches())
    judged = pa.Table.from_batches(batches, as_text)
    pairs = judged.filter(pc.field("reason").is_null()).drop_columns("reason")
    if len(disliked := judged.filter(pc.field("reason") == DISLIKED)):
        pairs = pairs.join(disliked.select(list(kinds)), list(kinds), join_type="left anti")
    for end, kind in kinds.items():  # no list may hold what has been deleted
        pairs = pairs.filter(pc.invert(pc.is_in(pairs[end], canonical(deletions.ids(kind), kind in integer_types))))
    if isinstance(settings, Relation) and settings.symmetric:
        return pa.concat_tables([pairs, pairs.select(["dst", "src", "event"]).rename_columns(pairs.column_names)])
    return pairs
