"""A click log's rows, or the clicks of a file with one session a line."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.files import FileOptions
from graphmill.config.sessions import Sessions
from graphmill.ingest.read.cells import NUMBER, SPACE
from graphmill.ingest.read.integers import parse_integers
from graphmill.ingest.read.splits import Split, read_split


def file_options(settings: Sessions) -> FileOptions:
    """The reader's options for the click log. PaddleRec's examples are lines of items too."""
    return settings.model_copy(update={"format": "lines"}) if settings.by_line else settings


def read_clicks(
    split: Split, settings: Sessions, lines_before: int = 0, first_session: int = 0, integer_users: bool = False
) -> Iterator[pa.RecordBatch]:
    """Yield batches of `line`, `session`, `item`, `problem` and `text`, and of `user`, `time` and `place` if known.

    If sessions are cut later by time gaps, `session` is the user. Lines are numbered from `first_session`.
    """
    for batch in read_split(split, lines_before):
        yield _from_lines(batch, settings, first_session) if settings.by_line else _from_rows(batch, integer_users)


def _from_lines(batch: pa.RecordBatch, settings: Sessions, first_session: int) -> pa.RecordBatch:
    between = {"auto": r"[\s,]+", SPACE: r"\s+"}.get(settings.separator) or rf"\s*{re.escape(settings.separator)}\s*"
    sessions = pc.split_pattern_regex(batch["item"], between)
    items, parents = sessions.flatten(), pc.list_parent_indices(sessions)
    lines = batch["line"].take(parents)
    columns = {
        "line": lines,
        "session": pc.add(lines, first_session - 1).cast(pa.string()),
        "item": items,
        "place": np.arange(len(items), dtype=np.float64) - sessions.offsets.to_numpy()[parents.to_numpy()],
        **dict.fromkeys(("problem", "text"), pa.nulls(len(items), pa.string())),
    }
    return pa.record_batch(columns).filter(pc.not_equal(items, ""))


def _from_rows(batch: pa.RecordBatch, integer_users: bool) -> pa.RecordBatch:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))

    def keep(cells: pa.Array, good: pa.Array, problem: str) -> pa.Array:
        columns["problem"] = pc.coalesce(columns["problem"], pc.if_else(good, None, problem))
        columns["text"] = pc.coalesce(columns["text"], pc.if_else(good, None, cells))
        return pc.if_else(good, cells, None)

    if (order := columns.pop("order", None)) is not None:
        good = pc.match_substring_regex(order, NUMBER).fill_null(False)
        columns["place"] = keep(order, good, "bad_order").cast(pa.float64())
    if integer_users and (users := columns.get("user")) is not None:
        numbers = parse_integers(users)
        keep(users, pc.or_(numbers.is_valid(), users.is_null()), "user_not_integer")
        columns["user"] = numbers.cast(pa.string())
    return pa.record_batch({"session": columns.get("user"), **columns})
