"""A run's input as the driver plans it: where rows come from, and the splits to read. Needs no Spark."""

import datetime as dt
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import Relation
from graphmill.config.features import FeatureTable
from graphmill.config.files import FileOptions
from graphmill.config.lists import Labels, NodeList
from graphmill.config.schema import Config
from graphmill.config.sessions import SESSION, TEST_FILES, USER, Sessions
from graphmill.errors import printable
from graphmill.ingest.deletions import read_requests
from graphmill.ingest.findings import Finding
from graphmill.ingest.read import FilePlan, Split, plan_splits, read_split
from graphmill.ingest.read.clicks import file_options, read_clicks
from graphmill.ingest.read.diagnostics import FirstRow
from graphmill.ingest.read.endpoints import SpareColumn
from graphmill.store.inputs import InputFile
from graphmill.store.run import Partition

FUTURE_TIME = "future_time"  # the reason for which a row is dropped
_CLOCK_SLACK = dt.timedelta(days=2)  # for time zones, and for clocks that are a little fast
_PARTITION_SPAN = dt.timedelta(days=31)  # how far a partition's rows may run past its date
_EPOCH = dt.date(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)


@dataclass(frozen=True)
class Origin:
    """A file, or one day of a query. Stored rows carry its number in place of its name."""

    number: int
    url: str
    relation: str
    relation_number: int
    settings: Relation | Sessions
    date: dt.date | None
    age: int  # days before the data date
    last_day: dt.date | None  # a row that is dated later is in the future
    in_test_file: bool = False
    first_row: FirstRow | None = None
    spare: SpareColumn | None = None

    def conform(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Give a batch of this origin's rows the columns that all origins share."""
        count, settings = batch.num_rows, self.settings
        kinds, factor = self._weigh(settings, batch) if isinstance(settings, Relation) else (None, np.ones(count))
        day = self.date and (self.date - _EPOCH) // _MICROSECOND
        columns = {
            "relation": np.full(count, self.relation_number, np.int32),
            "file": np.full(count, self.number, np.int32),
            "kind": np.zeros(count, np.int16) if kinds is None else kinds.cast(pa.int16()),
            "factor": factor,
            "time": pa.repeat(pa.scalar(day, pa.int64()), count),
            "line": pa.nulls(count, pa.int64()),
            **dict.fromkeys(("src", "dst", "weight", "event", "user"), pa.nulls(count, pa.string())),
            "place": pa.nulls(count, pa.float64()),
            **dict.fromkeys(("problem", "text"), pa.nulls(count, pa.string())),
        }
        columns |= dict(zip(batch.schema.names, batch.columns, strict=True))
        if self.last_day and "time" in batch.schema.names:
            limit = (self.last_day + dt.timedelta(days=1) - _EPOCH) // _MICROSECOND
            if pc.any(is_late := pc.greater_equal(batch["time"], limit)).as_py():
                days = pc.if_else(is_late, batch["time"], None).cast(pa.timestamp("us")).cast(pa.date32())
                columns["problem"] = pc.coalesce(columns["problem"], pc.if_else(is_late, FUTURE_TIME, None))
                columns["text"] = pc.coalesce(columns["text"], days.cast(pa.string()))
        return pa.record_batch(columns)

    def _weigh(self, settings: Relation, batch: pa.RecordBatch) -> tuple[pa.Array | None, pa.Array]:
        """Each row's place among the sorted `event_weights`, if there are any, and the factor of its weight."""
        factor = pa.array(np.full(len(batch), 0.5 ** (self.age / (settings.half_life_days or np.inf))))
        if not (weights := dict(sorted(settings.event_weights.items()))):
            return None, factor
        kinds = pc.index_in(batch["event"], pa.array(list(weights)))
        of_event = pa.array(list(weights.values()), pa.float64()).take(kinds)
        return kinds, pc.if_else(pc.less(of_event, 0), of_event, pc.multiply(factor, of_event))  # no dislike fades


@dataclass(frozen=True)
class InputSplit:
    origin: Origin
    split: Split
    lines_before: int = 0
    lines_in_earlier_files: int = 0

    def read(self, integer_types: Collection[str]) -> Iterator[pa.RecordBatch]:
        """A click is a row from its session to its item."""
        if isinstance(settings := self.origin.settings, Relation):
            return map(self.origin.conform, read_split(self.split, self.lines_before))
        lines = self.lines_before, self.lines_in_earlier_files
        clicks = read_clicks(self.split, settings, *lines, integer_users=USER in integer_types)
        return (self.origin.conform(batch.rename_columns({"session": "src", "item": "dst"})) for batch in clicks)


class RunInput:
    """Sniffs every file when it is created, so that a mistake in the config shows before Spark has started."""

    def __init__(
        self,
        config: Config,
        date: dt.date,
        partitions: Mapping[str, list[Partition]],
        lists: Mapping[str, list[InputFile]],
    ) -> None:
        self.config, self.date, self.lists = config, date, lists
        self.origins: list[Origin] = []
        self.sources: list[InputSplit] = []
        self.findings: list[Finding] = []  # those that the files' first rows show
        self._today = dt.datetime.now(dt.UTC).date()
        self.integer_types = config.integer_types
        for name in config.inputs:
            self._sniff(name, partitions[name])
        self.findings += _doubts_about_tables(config, lists)

    def infer_id_types(self, relation: Relation | Sessions, integer_roles: Collection[str]) -> None:
        """A column of integers makes its type's IDs integers, unless the config says otherwise."""
        if isinstance(relation, Relation):
            kinds = {"src": relation.src_type, "dst": relation.dst_type}
        else:
            kinds = {"item": relation.item_type, "user": USER}
        for role, kind in kinds.items():
            if role in integer_roles and self.config.id_type_of(kind) is None:
                self.integer_types.add(kind)

    @cached_property
    def requests(self) -> dict[str, dict[str, pa.Array]]:
        """The delete lists' IDs, by type and file. Ask once every file and query has shown which types are integers."""
        files = {kind: self.lists.get(f"delete.{kind}", []) for kind in self.config.id_types}
        return {kind: read_requests(self.config, kind, files[kind], kind in self.integer_types) for kind in files}

    def _add(self, url: str, name: str, date: dt.date | None, plan: FilePlan, in_test_file: bool = False) -> Origin:
        inputs = self.config.inputs
        origin = Origin(
            number=len(self.origins),
            url=url,
            relation=name,
            relation_number=list(inputs).index(name),
            settings=inputs[name],
            date=date,
            age=(self.date - date).days if date else 0,
            last_day=self._last_day(date),
            in_test_file=in_test_file,
            first_row=plan.first_row,
            spare=plan.spare,
        )
        self.origins.append(origin)
        return origin

    def _last_day(self, partition: dt.date | None) -> dt.date | None:
        """An undated file goes by the clock, since it may run past the data date and is validated only once."""
        if "future_times" in self.config.validation.accept:
            return None
        today = max(self._today, self.date)
        return min(today, partition + _PARTITION_SPAN if partition else today) + _CLOCK_SLACK

    def _sniff(self, name: str, partitions: list[Partition]) -> None:
        relation = self.config.inputs[name]
        for partition in partitions if relation.sql else ():
            title = f"edges.{name}.sql" + (f" for {partition.date}" if partition.date else "")
            self._add(title, name, partition.date, FilePlan())
        files = [(file, partition.date, False) for partition in partitions for file in partition.files]
        options: FileOptions = relation
        if isinstance(relation, Sessions):
            files += [(file, None, True) for file in self.lists.get(TEST_FILES, [])]
            options = file_options(relation)
        with ThreadPoolExecutor(8) as pool:
            plans = list(pool.map(lambda each: plan_splits(each[0], options, relation.columns), files))
        for (file, date, in_test_file), plan in zip(files, plans, strict=True):
            origin = self._add(file.url, name, date, plan, in_test_file)
            self.sources += [InputSplit(origin, split) for split in plan.splits]
            self.infer_id_types(relation, plan.integer_roles)
            self.findings += plan.findings
        if isinstance(relation, Relation):
            self.findings += _moved_ends(relation, [plan.splits[0] for plan in plans if plan.splits])
        # Nothing checks a session's ID, so one file with text IDs makes them all text.
        if isinstance(relation, Sessions) and (
            relation.by_line or all("session" in plan.integer_roles for plan in plans if plan.splits)
        ):
            self.integer_types.add(SESSION)


def _doubts_about_tables(config: Config, lists: Mapping[str, list[InputFile]]) -> Iterator[Finding]:
    """What the first rows of the tables of nodes show about their `where`."""
    tables: dict[str, NodeList | FeatureTable | Labels | None] = {"labels": config.labels}
    for section in ("nodes", "features", "delete"):
        tables |= {f"{section}.{name}": each for name, each in getattr(config, section).items()}
    for key, settings in tables.items():
        for file in lists.get(key, []) if settings and settings.where else ():
            assert settings
            yield from plan_splits(file, settings, {"id": settings.id or 0}).findings


def _moved_ends(relation: Relation, splits: list[Split]) -> Iterator[Finding]:
    """Ends that are taken by position, where files have the same columns in different orders, as JSON's keys may be."""
    for end in (end for end in ("src", "dst") if getattr(relation, end) is None):
        chosen = {
            split.table.names[role.position or 0]: split for split in splits for role in split.roles if role.name == end
        }
        for (name, split), (other_name, other) in pairwise(chosen.items()):
            if name in other.table.names and other_name in split.table.names:
                yield Finding(
                    "unclear_columns",
                    f'{other.file.url}: {end} would be the column "{printable(other_name)}", and in {split.file.url} '
                    f'it is "{printable(name)}". Set src and dst by name.',
                )
                return


def number_lines(sources: list[InputSplit], count_lines: Callable[[list[Split]], list[int]]) -> list[InputSplit]:
    """Tell each split how many lines come before it: in its file, and where sessions go by line, in earlier files."""

    def by_line(source: InputSplit) -> bool:
        return isinstance(source.origin.settings, Sessions) and source.origin.settings.by_line

    followed = [
        index
        for index, (source, after) in enumerate(pairwise(sources))
        if source.origin is after.origin or by_line(source)
    ]
    lines = count_lines([sources[index].split for index in followed])
    numbered = list(sources)
    for index, count in zip(followed, lines, strict=True):
        source, after = numbered[index], sources[index + 1]
        in_file, earlier = source.lines_before + count, source.lines_in_earlier_files
        if source.origin is not after.origin:
            in_file, earlier = 0, earlier + in_file
        numbered[index + 1] = replace(after, lines_before=in_file, lines_in_earlier_files=earlier)
    return numbered
