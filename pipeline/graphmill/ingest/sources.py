"""From a run's plan to one Spark frame of all its input rows."""

import datetime as dt
import logging
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from graphmill.config.edges import Relation
from graphmill.ingest.queries import query_rows
from graphmill.ingest.read import Split, count_lines, plan_splits, read_split
from graphmill.spark.jobs import Batches, for_each, scan
from graphmill.store.run import Run

log = logging.getLogger(__name__)

_SCHEMA = (
    "relation int, file int, factor double, time long, line long, src string, dst string, weight string, "
    "event string, problem string, text string"
)


@dataclass(frozen=True)
class Origin:
    """A file, or one day of a query. Rows carry numbers through Spark in place of names."""

    number: int
    url: str
    relation: str
    relation_number: int
    settings: Relation
    date: dt.date | None
    age: int  # days before the data date

    def shape(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Give a batch of this origin's rows the columns that all origins share."""
        count, settings = batch.num_rows, self.settings
        factor = pa.array(np.full(count, 0.5 ** (self.age / (settings.half_life_days or np.inf))))
        if weights := settings.event_weights:
            kinds = pc.index_in(batch["event"], pa.array(list(weights)))
            factor = pc.multiply(factor, pa.array(list(weights.values()), pa.float64()).take(kinds))
        day = self.date and (self.date - dt.date(1970, 1, 1)) // dt.timedelta(microseconds=1)
        columns = {
            "relation": np.full(count, self.relation_number, np.int32),
            "file": np.full(count, self.number, np.int32),
            "factor": factor,
            "time": pa.repeat(pa.scalar(day, pa.int64()), count),
            "line": pa.nulls(count, pa.int64()),
            **dict.fromkeys(("src", "dst", "weight", "event", "problem", "text"), pa.nulls(count, pa.string())),
        }
        return pa.record_batch(columns | dict(zip(batch.schema.names, batch.columns, strict=True)))


@dataclass(frozen=True)
class _Source:
    origin: Origin
    split: Split
    lines_before: int = 0

    def read(self) -> Batches:
        return map(self.origin.shape, read_split(self.split, self.lines_before))


class Input:
    """Making one sniffs every file, so that a mistake in the config shows before Spark has started."""

    def __init__(self, run: Run) -> None:
        self._run, self._sources = run, list[_Source]()
        self.origins: list[Origin] = []
        self.integer_types = {kind for kind in run.config.node_types if run.config.id_type_of(kind) == "int"}
        for name in run.config.relations:
            self._sniff(name)

    def rows(self, session: SparkSession) -> DataFrame:
        sources = _number_lines(session, self._sources)
        frames = [scan(session, sources, _Source.read, _SCHEMA)]
        for origin in self.origins:
            if origin.settings.sql:
                frame, integer_roles = query_rows(session, origin.relation, origin.settings, origin.date)
                self._note_types(origin.settings, integer_roles)
                frames.append(frame.mapInArrow(partial(_shape_all, origin), _SCHEMA))
        return reduce(lambda left, right: left.union(right), frames)

    def _add(self, url: str, name: str, date: dt.date | None) -> Origin:
        config, age = self._run.config, (self._run.plan.date - date).days if date else 0
        self.origins.append(
            Origin(len(self.origins), url, name, config.relations.index(name), config.edges[name], date, age)
        )
        return self.origins[-1]

    def _sniff(self, name: str) -> None:
        relation, partitions = self._run.config.edges[name], self._run.plan.inputs[name]
        for partition in partitions if relation.sql else ():
            self._add(f"edges.{name}.sql" + (f" for {partition.date}" if partition.date else ""), name, partition.date)
        files = [(file, partition.date) for partition in partitions for file in partition.files]
        with ThreadPoolExecutor(8) as pool:
            plans = list(pool.map(lambda each: plan_splits(each[0], relation, relation.columns), files))
        notes = defaultdict(list)
        for (file, date), plan in zip(files, plans, strict=True):
            origin = self._add(file.url, name, date)
            self._sources += [_Source(origin, split) for split in plan.splits]
            self._note_types(relation, plan.integer_roles)
            for note in plan.notes:
                notes[note].append(file.url)
        for note, urls in notes.items():
            log.info("%s%s: %s", urls[0], f" and {len(urls) - 1:,} more" * (len(urls) > 1), note)

    def _note_types(self, relation: Relation, integer_roles: frozenset[str] | set[str]) -> None:
        for role, kind in (("src", relation.src_type), ("dst", relation.dst_type)):
            if role in integer_roles and self._run.config.id_type_of(kind) is None:
                self.integer_types.add(kind)


def _shape_all(origin: Origin, batches: Batches) -> Iterator[pa.RecordBatch]:
    return map(origin.shape, batches)


def _number_lines(session: SparkSession, sources: list[_Source]) -> list[_Source]:
    """Tell each later split of a large file how many lines come before it."""
    followed = [index for index in range(len(sources) - 1) if sources[index].origin is sources[index + 1].origin]
    lines = for_each(session, [sources[index].split for index in followed], count_lines, int)
    numbered = list(sources)
    for index, count in zip(followed, lines, strict=True):
        numbered[index + 1] = replace(sources[index + 1], lines_before=numbered[index].lines_before + count)
    return numbered
