"""Whom next-item lists are for: each session of the log, or each user's latest."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.sessions import USER
from graphmill.dataset.clicks import Clicks
from graphmill.store.chunks import chunk_rows
from graphmill.store.outputs import SessionPart
from graphmill.store.parts import read_table
from graphmill.store.run import Run
from graphmill.store.splits import Split


class SessionBatch(NamedTuple):
    """One part file of a list: from `start` on, among the sessions or the users of a stored part."""

    model: str
    name: str
    number: int
    part: SessionPart
    start: int


def session_batches(run: Run) -> list[SessionBatch]:
    found = []
    for model, settings in run.config.models.items():
        for name, each in settings.topk.items():
            starts = [
                (part, start)
                for part in (run.graph.sessions if settings.lists_next_items(each) else ())
                for start in range(0, max(1, part.num_users if each.from_ == USER else part.rows), chunk_rows(run))
            ]
            found += [SessionBatch(model, name, number, *where) for number, where in enumerate(starts)]
    return found


def read_batch(run: Run, batch: SessionBatch) -> tuple[pa.Array, Clicks]:
    """The IDs that get the lists, and their clicks."""
    settings = run.config.models[batch.model].topk[batch.name]
    column = "user" if settings.from_ == USER else "id"
    served = pc.field(column).is_valid() & (pc.field("split") != int(Split.test_file))
    sessions = read_table(run.dataset.folder, batch.part).filter(served).slice(batch.start, chunk_rows(run))

    def ids_in(column: str, kind: str) -> pa.Array:
        is_integer = kind in run.validate.output.integer_types
        return sessions[column].combine_chunks().cast(pa.int64() if is_integer else pa.string())

    ids = ids_in(column, settings.from_)
    if column == "id" and "owner" in sessions.column_names:
        ids = pa.StructArray.from_arrays([ids, ids_in("owner", USER)], ["id", "user"])
    return ids, Clicks.of(sessions["items"])
