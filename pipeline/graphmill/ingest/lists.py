"""Node lists and delete lists. They are small beside the edges, so one bad line stops the run."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from graphmill.ingest.audit import Audit
from graphmill.ingest.id_rules import TypeRule
from graphmill.ingest.read import Split
from graphmill.ingest.read.ids import plan_node_list
from graphmill.spark.jobs import for_each, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import TableWriter
from graphmill.store.records import Record
from graphmill.store.run import Run


class _List(NamedTuple):
    key: str
    split: Split
    type: int
    rule: TypeRule


class _Stored(Record):
    parts: list[Part]
    audit: Audit


def store_lists(
    run: Run, session: SparkSession, attempt: str, section: str, rules: Mapping[str, TypeRule], audit: Audit
) -> list[Part]:
    """Store the IDs of the config's `nodes` or `delete` section, spelt as the edges spell them."""
    config, lists = run.config, []
    for kind, settings in getattr(config, section).items():
        key, rule = f"{section}.{kind}", rules[kind] if section == "nodes" else rules[kind].for_deleting()
        for split in plan_node_list(run.plan.lists[key], section, kind, settings):
            lists.append(_List(key, split, config.id_types.index(kind), rule))
    store = partial(_store, root=run.validate.folder, folder=f"{attempt}/accepted/{section}")
    stored = for_each(session, list(enumerate(lists)), store, _Stored)
    audit.merge(each.audit for each in stored)
    return [part for each in stored for part in each.parts]


def _store(item: tuple[int, _List], root: Location, folder: str) -> _Stored:
    number, (key, split, kind, rule) = item
    writer, audit = TableWriter(root, f"{folder}/part-{number:05d}-{task_name()}"), Audit()
    for batch in audit.read_list(key, rule, split):
        writer.add(pa.record_batch({"type": np.full(len(batch), kind, np.int32), "id": batch["id"]}))
    return _Stored(parts=writer.close(), audit=audit)
