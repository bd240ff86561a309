"""One pass over a run's input without Spark: what the run's rules find in it, and the size of its graph."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.resources import Clicks, FeatureSize, InputSize
from graphmill.config.schema import Config
from graphmill.config.sessions import SESSIONS, Sessions
from graphmill.ingest.audit import Audit
from graphmill.ingest.catalogue import read_catalogue
from graphmill.ingest.id_rules import type_rules
from graphmill.ingest.measures import measure_rows
from graphmill.ingest.messages import explain_failure
from graphmill.ingest.partitions import find_input
from graphmill.ingest.read import Split, count_lines
from graphmill.ingest.read.features import read_features
from graphmill.ingest.read.ids import plan_listed, plan_node_list
from graphmill.ingest.rule_checks import check_rules
from graphmill.ingest.screening import Reading, Screening
from graphmill.ingest.sources import InputSplit, RunInput
from graphmill.runner.preflight.distinct import Distinct, hashes_of
from graphmill.runtime.arrays import Array
from graphmill.store.run import Partition, Plan

# Past this many rows of an input, the rest are taken to bring new nodes at the same rate.
MAX_ROWS = 100_000_000

_Split = TypeVar("_Split")


def measure_input(config: Config, data_date: date) -> InputSize:
    inputs, lists = find_input(config, data_date)
    plan = Plan(date=data_date, config=config, inputs=inputs, lists=lists)
    screening = Screening(plan, lambda partitions: _read(plan, partitions))
    reading, counts = screening.reading, screening.counts()
    check_rules(config, config.models, read_catalogue(config, lists, reading.inputs.integer_types))
    failures = []
    for name in (name for name in counts if not config.inputs[name].sql):  # whose rows were not read
        measures = measure_rows(counts[name], config.validation, config.edges.get(name))
        failed = [each.name for each in measures if not each.holds]
        failures += explain_failure(reading.inputs, reading.audit, name, failed)
    left_out = [day.describe(config) for each in counts.values() for day in each.left_out]
    return replace(
        reading.output,
        warnings=left_out,
        failures=failures + screening.explain(),
    )


def _read(plan: Plan, partitions: dict[str, list[Partition]]) -> Reading[InputSize]:
    config, scanner = plan.config, _InputScanner(plan, partitions)
    relations = {name: scanner.relation(name) for name in config.relations}
    clicks = scanner.clicks(config.sessions) if config.sessions else Clicks()
    for kind in config.nodes:
        scanner.node_list(kind)
    features = scanner.features()
    size = InputSize(
        files=len(scanner.files),
        input_bytes=sum(file.size for file in scanner.files),
        rows=sum(rows for rows, _ in relations.values()),
        id_bytes=scanner.id_bytes / max(scanner.num_ids, 1),
        nodes={kind: max(scanner.nodes[kind].count, 1) for kind in config.node_types},
        edges={name: edges for name, (_, edges) in relations.items()},
        clicks=clicks,
        features=features,
    )
    sampled = (key for key, sample in scanner.samples.items() if sample.scale > 1)
    queried = (config.key_of(name) for name, each in config.inputs.items() if each.sql)
    return Reading(scanner.input, scanner.audit, size, frozenset([*sampled, *queried]))


class _Sample(Generic[_Split]):
    """The batches of the first splits. Once they are read, `scale` is the whole against them."""

    def __init__(self, splits: list[_Split], read: Callable[[_Split], Iterable[pa.RecordBatch]]) -> None:
        self._splits, self._read = splits, read
        self.rows, self.scale = 0, 1.0

    def __iter__(self) -> Iterator[tuple[_Split, pa.RecordBatch]]:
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


class _InputScanner:
    def __init__(self, plan: Plan, partitions: dict[str, list[Partition]]) -> None:
        self._config, self.input = plan.config, RunInput(plan.config, plan.date, partitions, plan.lists)
        self.samples: dict[str, _Sample[Any]] = {}  # by config key
        self._rules, self.audit = type_rules(self.input), Audit()
        self.nodes: dict[str, Distinct] = defaultdict(Distinct)
        self.files = {file for each in partitions.values() for partition in each for file in partition.files}
        self.id_bytes = self.num_ids = 0

    def relation(self, name: str) -> tuple[int, int]:
        """Its rows and its edges."""
        if (relation := self._config.edges[name]).sql:
            return 0, 1
        sample, edges = self._rows(name), Distinct()
        for _, batch in sample:
            ends = batch.select(["src", "dst"]).filter(batch["reason"].is_null())
            src, dst = self._see(relation.src_type, ends["src"]), self._see(relation.dst_type, ends["dst"])
            edges.add(src + dst * np.uint64(1 if relation.symmetric else 3))
        rows = sample.whole(sample.rows, edges, self.nodes[relation.src_type], self.nodes[relation.dst_type])
        return rows, edges.count

    def clicks(self, settings: Sessions) -> Clicks:
        sample = self._rows(SESSIONS)
        items, owners, count, lines = Distinct(), Distinct(), 0, 0
        for source, batch in sample:
            if source.origin.in_test_file:
                continue
            clicks = batch.select(["src", "dst"]).filter(batch["reason"].is_null())
            items.add(self._see(settings.item_type, clicks["dst"]))
            count += len(clicks)
            if settings.by_line:
                lines += len(batch["line"].unique())
            else:
                owners.add(hashes_of(clicks["src"]))
        examples = max(count - lines - owners.count, 0) if settings.every_prefix else lines
        count = sample.whole(count, items, self.nodes[settings.item_type])
        return Clicks(count, items.count, sample.whole(examples))

    def node_list(self, kind: str) -> None:
        sample = self._node_list(kind)
        for _, batch in sample:
            self._see(kind, batch["id"])
        self.nodes[kind].extrapolate(sample.scale)

    def features(self) -> FeatureSize:
        before, rows, values, tokens = self._num_nodes(), 0, 0, 0
        for name, settings in self._config.features.items():
            kind, files = self._config.feature_type(name), self.input.lists[f"features.{name}"]
            self.files.update(files)
            splits = list(plan_listed(files, settings, settings.columns))
            sample = _Sample(splits, partial(self.audit.read_list, f"features.{name}", self._rules[kind]))
            self.samples[f"features.{name}"] = sample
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

    def _rows(self, name: str) -> _Sample[InputSplit]:
        """The rows of a relation or the click log, each with its `reason`."""
        last: InputSplit | None = None

        def read(source: InputSplit) -> Iterator[pa.RecordBatch]:
            nonlocal last
            if last and last.origin is source.origin:
                source = replace(source, lines_before=last.lines_before + count_lines(last.split))
            last = source
            for batch in source.read(self.input.integer_types):
                yield self.audit.apply_rules(source.origin, batch, self._rules)

        sources = [source for source in self.input.sources if source.origin.relation == name]
        return self.samples.setdefault(self._config.key_of(name), _Sample(sources, read))

    def _node_list(self, kind: str) -> _Sample[Split]:
        key = f"nodes.{kind}"
        splits = list(plan_node_list(self.input.lists[key], "nodes", kind, self._config.nodes[kind]))
        return self.samples.setdefault(key, _Sample(splits, partial(self.audit.read_list, key, self._rules[kind])))

    def _see(self, kind: str, ids: pa.Array) -> Array:
        hashes = hashes_of(ids := ids.cast(pa.large_string()))
        self.nodes[kind].add(hashes)
        self.id_bytes += pc.sum(pc.binary_length(ids)).as_py() or 0
        self.num_ids += len(ids)
        return hashes

    def _num_nodes(self) -> int:
        return sum(counter.count for counter in self.nodes.values())
