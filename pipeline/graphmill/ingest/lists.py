"""Node lists and delete lists. They are small beside the edges, so one bad line stops the run."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from graphmill.ingest.read import Split
from graphmill.ingest.read.ids import plan_node_list, read_listed
from graphmill.spark.jobs import for_each, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import TableWriter
from graphmill.store.run import Run


class _List(NamedTuple):
    split: Split
    type: int
    integer: bool
    max_id: int | None


def store_lists(run: Run, session: SparkSession, attempt: str, section: str, integer_types: set[str]) -> list[Part]:
    """Store the IDs of the config's `nodes` or `delete` section, spelt as the edges spell them."""
    config, lists = run.config, []
    for kind, settings in getattr(config, section).items():
        max_id = config.max_id_of(kind) if section == "nodes" else None
        for split in plan_node_list(run.plan.lists[f"{section}.{kind}"], section, kind, settings):
            lists.append(_List(split, config.id_types.index(kind), kind in integer_types, max_id))
    store = partial(_store, root=run.validate.folder, folder=f"{attempt}/accepted/{section}")
    return [part for parts in for_each(session, list(enumerate(lists)), store, list[Part]) for part in parts]


def _store(item: tuple[int, _List], root: Location, folder: str) -> list[Part]:
    number, (split, kind, integer, max_id) = item
    writer = TableWriter(root, f"{folder}/part-{number:05d}-{task_name()}")
    for batch in read_listed(split, integer, max_id):
        writer.add(pa.record_batch({"type": np.full(len(batch), kind, np.int32), "id": batch["id"]}))
    return writer.close()
