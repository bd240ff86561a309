"""Node lists and delete lists. They are small beside the edges, so one bad line stops the run."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from graphmill.config.lists import NodeList
from graphmill.errors import InputError
from graphmill.ingest.read import Split
from graphmill.ingest.read.ids import plan_listed, read_listed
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
        if section == "delete":
            settings = _without_guesses(settings)
        for split in _splits(run, f"{section}.{kind}", settings):
            lists.append(_List(split, config.id_types.index(kind), kind in integer_types, max_id))
    store = partial(_store, root=run.validate.folder, folder=f"{attempt}/accepted/{section}")
    return [part for parts in for_each(session, list(enumerate(lists)), store, list[Part]) for part in parts]


def _without_guesses(settings: NodeList) -> NodeList:
    """A header that is taken for an ID deletes nothing or is refused. An ID taken for a header stays published."""
    certain = {"header": isinstance(settings.id, str), "skip_rows": 0}
    return settings.model_copy(
        update={key: value for key, value in certain.items() if getattr(settings, key) == "auto"}
    )


def _splits(run: Run, key: str, settings: NodeList) -> Iterator[Split]:
    for split in plan_listed(run.plan.lists[key], settings, {"id": settings.id or 0}):
        if settings.id is None and len(split.table.names) > 1:
            raise InputError(
                f"{split.file.url} has {len(split.table.names)} columns, and {key} does not say which is the ID.\n"
                f"Set {key}.id, or {key}.format: lines if each whole line is one ID."
            )
        yield split


def _store(item: tuple[int, _List], root: Location, folder: str) -> list[Part]:
    number, (split, kind, integer, max_id) = item
    writer = TableWriter(root, f"{folder}/part-{number:05d}-{task_name()}")
    for batch in read_listed(split, integer, max_id):
        writer.add(pa.record_batch({"type": np.full(len(batch), kind, np.int32), "id": batch["id"]}))
    return writer.close()
