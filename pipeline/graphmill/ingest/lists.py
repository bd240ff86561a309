"""Node lists, delete lists and side features. They are small beside the edges, so one bad line stops the run."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.features import FeatureColumn
from graphmill.errors import InputError
from graphmill.ingest.audit import Audit
from graphmill.ingest.id_rules import TypeRule
from graphmill.ingest.read import Split
from graphmill.ingest.read.features import read_features
from graphmill.ingest.read.ids import plan_listed, plan_node_list
from graphmill.spark.exchange import Exchange
from graphmill.spark.jobs import task_name
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import PART_BYTES, TableWriter
from graphmill.store.records import Record
from graphmill.store.run import Run


class _List(NamedTuple):
    key: str
    split: Split
    type: int
    rule: TypeRule
    features: list[FeatureColumn]


class _Stored(Record):
    parts: list[Part]
    widths: dict[str, dict[int, str]]  # by dense column and length: the first line that has it
    audit: Audit


def store_lists(
    run: Run, exchange: Exchange, attempt: str, section: str, rules: Mapping[str, TypeRule], audit: Audit
) -> list[Part]:
    """Store the config's `nodes` or `features` section, with IDs spelt as the edges spell them."""
    config, lists = run.config, []
    for name, settings in getattr(config, section).items():
        key = f"{section}.{name}"
        if section == "features":
            kind, features = config.feature_type(name), settings.feature_columns
            splits = plan_listed(run.plan.lists[key], settings, settings.columns)
        else:
            kind, features = name, []
            splits = plan_node_list(run.plan.lists[key], section, kind, settings)
        lists += [_List(key, split, config.id_types.index(kind), rules[kind], features) for split in splits]
    store = partial(_store, root=run.validate.folder, folder=f"{attempt}/accepted/{section}")
    stored = exchange.for_each(list(enumerate(lists)), store, _Stored)
    audit.merge(each.audit for each in stored)
    _check_widths(stored)
    return [part for each in stored for part in each.parts]


def store_deleted(run: Run, attempt: str, rules: Mapping[str, TypeRule]) -> list[Part]:
    writer = TableWriter(run.validate.folder, f"{attempt}/accepted/delete/part")
    for kind, rule in rules.items():
        if count := len(rule.deleted):
            number = run.config.id_types.index(kind)
            writer.add(pa.record_batch({"type": np.full(count, number, np.int32), "id": rule.deleted.ids}))
    return writer.close()


def _store(item: tuple[int, _List], root: Location, folder: str) -> _Stored:
    number, (key, split, kind, rule, features) = item
    writer = TableWriter(root, f"{folder}/part-{number:05d}-{task_name()}", 16 << 20 if features else PART_BYTES)
    widths: dict[str, dict[int, str]] = {}
    audit = Audit()
    for batch in audit.read_list(key, rule, split):
        if not features:
            writer.add(pa.record_batch({"type": np.full(len(batch), kind, np.int32), "id": batch["id"]}))
        for column, rows in read_features(split, batch, features):
            name = f"{key.removeprefix('features.')}.{column.role}"
            if column.kind == "dense":
                lengths = np.unique(pc.list_value_length(rows["values"]), return_index=True)
                for width, row in zip(*lengths, strict=True):
                    widths.setdefault(name, {}).setdefault(int(width), f"{split.file.url} line {rows['line'][row]}")
            origin = {"type": np.full(len(rows), kind, np.int32), "id": rows["id"], "name": pa.repeat(name, len(rows))}
            kinds = {each: np.full(len(rows), column.kind == each) for each in ("dense", "text")}
            writer.add(pa.record_batch({**origin, **kinds, "tokens": rows["tokens"], "values": rows["values"]}))
    return _Stored(parts=writer.close(), widths=widths, audit=audit)


def _check_widths(stored: list[_Stored]) -> None:
    for column in dict.fromkeys(column for each in stored for column in each.widths):
        lines = {width: line for each in reversed(stored) for width, line in each.widths.get(column, {}).items()}
        if len(lines) > 1:
            examples = "".join(f"  {line}: {width} numbers\n" for width, line in sorted(lines.items())[:3])
            raise InputError(
                f"features.{column} has vectors of different lengths:\n{examples}"
                "Give them one length, and leave a missing one empty. For categories, use bags."
            )
