"""The size of a run's graph, estimated in one pass over its input and without Spark."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.schema import Config
from graphmill.config.sessions import SESSIONS, Sessions
from graphmill.errors import InputError
from graphmill.ingest.partitions import find_lists, find_partitions
from graphmill.ingest.read import Split, plan_splits, read_split
from graphmill.ingest.read.clicks import file_options, read_clicks
from graphmill.ingest.read.features import read_features
from graphmill.ingest.read.ids import plan_listed, plan_node_list, read_listed
from graphmill.preflight.distinct import Distinct, hashes_of
from graphmill.sampling import Array
from graphmill.store.inputs import InputFile

# Past this many rows of an input, the rest are taken to bring new nodes at the same rate.
MAX_ROWS = 100_000_000


class Clicks(NamedTuple):
    """Before the filters and the test split, which only a run can apply."""

    total: int = 0
    items: int = 0
    examples: int = 0


class FeatureSize(NamedTuple):
    rows: int = 0
    values: int = 0
    tokens: int = 0  # the distinct categories and dense positions, each of which a neural model learns a vector for
    new_nodes: int = 0  # those that no other input has


@dataclass(frozen=True)
class Survey:
    files: int
    input_bytes: int
    rows: int  # of the relations
    id_bytes: float  # the mean length of an ID
    nodes: dict[str, int]
    edges: dict[str, int]
    clicks: Clicks
    features: FeatureSize


def survey(config: Config, data_date: date) -> Survey:
    surveyor = _Surveyor(config, data_date)
    relations = {name: surveyor.relation(name) for name in config.relations}
    clicks = surveyor.clicks(config.sessions) if config.sessions else Clicks()
    for kind in config.nodes:
        surveyor.node_list(kind)
    for kind, settings in config.delete.items():
        list(plan_node_list(surveyor.lists[f"delete.{kind}"], "delete", kind, settings))
    features = surveyor.features()
    return Survey(
        files=len(surveyor.files),
        input_bytes=sum(file.size for file in surveyor.files),
        rows=sum(rows for rows, _ in relations.values()),
        id_bytes=surveyor.id_bytes / max(surveyor.num_ids, 1),
        nodes={kind: max(surveyor.nodes[kind].count, 1) for kind in config.node_types},
        edges={name: edges for name, (_, edges) in relations.items()},
        clicks=clicks,
        features=features,
    )


class _Sample:
    """The batches of the first splits. Once they are read, `scale` is the whole against them."""

    def __init__(self, splits: list[Split], read: Callable[[Split], Iterable[pa.RecordBatch]]) -> None:
        self._splits, self._read = splits, read
        self.rows, self.scale = 0, 1.0

    def __iter__(self) -> Iterator[tuple[Split, pa.RecordBatch]]:
        for done, split in enumerate(self._splits):
            if self.rows >= MAX_ROWS:
                self.scale = len(self._splits) / done
                return
            for batch in self._read(split):
                self.rows += len(batch)
                yield split, batch

    def whole(self, count: float, *counters: Distinct) -> int:
        for counter in counters:
            counter.extrapolate(self.scale)
        return round(count * self.scale)


class _Surveyor:
    def __init__(self, config: Config, data_date: date) -> None:
        self._config, self._date = config, data_date
        self.lists = find_lists(config, data_date)
        self.nodes: dict[str, Distinct] = defaultdict(Distinct)
        self.files: set[InputFile] = set()
        self.id_bytes = self.num_ids = 0

    def relation(self, name: str) -> tuple[int, int]:
        """Its rows and its edges."""
        if (relation := self._config.edges[name]).sql:
            return 0, 1
        splits = [split for file in self._files(name) for split in plan_splits(file, relation, relation.columns).splits]
        sample, edges = _Sample(splits, read_split), Distinct()
        for _, batch in sample:
            ends = batch.select(["src", "dst"]).drop_null()
            src, dst = self._see(relation.src_type, ends["src"]), self._see(relation.dst_type, ends["dst"])
            edges.add(src + dst * np.uint64(1 if relation.symmetric else 3))
        if not edges.count:
            raise InputError(f'relation "{name}" has no rows with two IDs. See how it is read: graphmill inspect FILE')
        rows = sample.whole(sample.rows, edges, self.nodes[relation.src_type], self.nodes[relation.dst_type])
        return rows, edges.count

    def clicks(self, settings: Sessions) -> Clicks:
        plans = [plan_splits(file, file_options(settings), settings.columns) for file in self._files(SESSIONS)]
        sample = _Sample([split for plan in plans for split in plan.splits], partial(read_clicks, settings=settings))
        items, owners, count, lines = Distinct(), Distinct(), 0, 0
        for _, batch in sample:
            clicks = batch.select(["session", "item"]).drop_null()
            items.add(self._see(settings.item_type, clicks["item"]))
            count += len(clicks)
            if settings.by_line:
                lines += len(batch["line"].unique())
            else:
                owners.add(hashes_of(clicks["session"]))
        if not count:
            raise InputError(
                f"the click log has no rows with a {settings.owners[0]} and an item. "
                "See how it is read: graphmill inspect FILE"
            )
        examples = max(count - lines - owners.count, 0) if settings.every_prefix else lines
        count = sample.whole(count, items, self.nodes[settings.item_type])
        return Clicks(count, items.count, sample.whole(examples))

    def node_list(self, kind: str) -> None:
        splits = plan_node_list(self.lists[f"nodes.{kind}"], "nodes", kind, self._config.nodes[kind])
        sample = self._listed(kind, list(splits))
        for _, batch in sample:
            self._see(kind, batch["id"])
        self.nodes[kind].extrapolate(sample.scale)

    def features(self) -> FeatureSize:
        before, rows, values, tokens = self._num_nodes(), 0, 0, 0
        for name, settings in self._config.features.items():
            kind, files = self._config.feature_type(name), self.lists[f"features.{name}"]
            self.files.update(files)
            sample = self._listed(kind, list(plan_listed(files, settings, settings.columns)))
            categories = {column: Distinct() for column in settings.feature_columns}
            widths, seen = dict.fromkeys(categories, 0), 0
            for split, batch in sample:
                self._see(kind, batch["id"])
                for column, found in read_features(split, batch, settings.feature_columns):
                    lengths = pc.list_value_length(found["values"]).to_numpy()
                    seen += int(lengths.sum())
                    if column.kind == "dense":
                        widths[column] = int(lengths.max(initial=widths[column]))
                    else:
                        categories[column].add(hashes_of(found["tokens"].flatten()))
            rows += sample.whole(sample.rows, self.nodes[kind], *categories.values())
            values += sample.whole(seen)
            tokens += sum(widths.values()) + sum(counter.count for counter in categories.values())
        return FeatureSize(rows, values, tokens, self._num_nodes() - before)

    def _files(self, name: str) -> list[InputFile]:
        files = [file for partition in find_partitions(self._config, name, self._date) for file in partition.files]
        self.files.update(files)
        return files

    def _listed(self, kind: str, splits: list[Split]) -> _Sample:
        integer, max_id = self._config.id_type_of(kind) == "int", self._config.max_id_of(kind)
        return _Sample(splits, partial(read_listed, integer=integer, max_id=max_id))

    def _see(self, kind: str, ids: pa.Array) -> Array:
        hashes = hashes_of(ids)
        self.nodes[kind].add(hashes)
        self.id_bytes += pc.sum(pc.binary_length(ids)).as_py() or 0
        self.num_ids += len(ids)
        return hashes

    def _num_nodes(self) -> int:
        return sum(counter.count for counter in self.nodes.values())
