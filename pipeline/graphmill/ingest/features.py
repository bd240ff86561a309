"""Side features, read on the executors. As in a node list, one bad line stops the run."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from graphmill.config.features import FeatureTable
from graphmill.errors import InputError
from graphmill.ingest.audit import Audit
from graphmill.ingest.id_rules import TypeRule
from graphmill.ingest.read import Split
from graphmill.ingest.read.features import read_features
from graphmill.ingest.read.ids import plan_listed
from graphmill.spark.jobs import for_each, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import TableWriter
from graphmill.store.records import Record
from graphmill.store.run import Run


class _File(NamedTuple):
    name: str
    settings: FeatureTable
    split: Split
    type: int
    rule: TypeRule


class _Stored(Record):
    parts: list[Part]
    widths: dict[str, dict[int, str]]  # by dense column and length: the first place that has it
    audit: Audit


def store_features(
    run: Run, session: SparkSession, attempt: str, rules: Mapping[str, TypeRule], audit: Audit
) -> list[Part]:
    config, files = run.config, []
    for name, settings in config.features.items():
        kind = config.feature_type(name)
        ids = config.node_types.index(kind), rules[kind]
        splits = plan_listed(run.plan.lists[f"features.{name}"], settings, settings.columns)
        files += [_File(name, settings, split, *ids) for split in splits]
    store = partial(_store, root=run.validate.folder, folder=f"{attempt}/accepted/features")
    stored = for_each(session, list(enumerate(files)), store, _Stored)
    audit.merge(each.audit for each in stored)
    for column in dict.fromkeys(column for each in stored for column in each.widths):
        places = {width: place for each in reversed(stored) for width, place in each.widths.get(column, {}).items()}
        if len(places) > 1:
            examples = "".join(f"  {place}: {width} numbers\n" for width, place in sorted(places.items())[:3])
            raise InputError(
                f"features.{column} has vectors of different lengths:\n{examples}"
                "Give them one length, and leave a missing one empty. For categories, use bags."
            )
    return [part for each in stored for part in each.parts]


def _store(item: tuple[int, _File], root: Location, folder: str) -> _Stored:
    number, (name, settings, split, kind, rule) = item
    writer = TableWriter(root, f"{folder}/part-{number:05d}-{task_name()}", 16 << 20)
    widths: dict[str, dict[int, str]] = {}
    audit = Audit()
    for batch in audit.read_list(f"features.{name}", rule, split):
        for column, rows in read_features(split, batch, settings.feature_columns):
            key = f"{name}.{column.role}"
            if column.kind == "dense":
                lengths = np.unique(pc.list_value_length(rows["values"]), return_index=True)
                for width, row in zip(*lengths, strict=True):
                    widths.setdefault(key, {}).setdefault(int(width), f"{split.file.url} line {rows['line'][row]}")
            origin = {"type": np.full(len(rows), kind, np.int32), "id": rows["id"], "name": pa.repeat(key, len(rows))}
            dense = np.full(len(rows), column.kind == "dense")
            writer.add(pa.record_batch({**origin, "dense": dense, "tokens": rows["tokens"], "values": rows["values"]}))
    return _Stored(parts=writer.close(), widths=widths, audit=audit)
