"""The sessions given to `graphmill recommend`. They are read without Spark, and the first bad line is an error."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.files import FileOptions
from graphmill.config.sessions import SESSION, USER, Sessions
from graphmill.errors import InputError
from graphmill.ingest.read import list_files, plan_splits
from graphmill.ingest.read.clicks import file_options, read_clicks
from graphmill.ingest.read.files import open_table
from graphmill.ingest.read.formats import sniff
from graphmill.ingest.read.ids import raise_on_first
from graphmill.ingest.read.integers import parse_integers
from graphmill.ingest.read.splits import WHOLE_FILE
from graphmill.ingest.read.table import HEAD_LINES, Span, matching
from graphmill.store.inputs import InputFile

_SESSIONS_AT_ONCE = 8192


def read_session_requests(
    url: str, settings: Sessions, lines: bool | None, integer_types: Collection[str]
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yield IDs, and each one's items, oldest first. A log that is cut by gaps gives each user's latest session.

    Users may share a session's ID, so where the log names both, an ID is a struct of `id` and `user`.
    """
    return _read(*how_to_read(url, settings, lines), integer_types)


def how_to_read(url: str, settings: Sessions, lines: bool | None) -> tuple[InputFile, Sessions]:
    """As the config's log, or as one session a line."""
    files = list_files(url)
    if len(files) != 1:
        raise InputError(
            f"--sessions is {url}, where there {'are several files' if files else 'is no file'}. Name one."
        )
    if settings.by_line and lines is False:
        raise InputError("--log needs the log's columns, and the config has one session a line. Remove it.")
    if not settings.by_line and (lines or (lines is None and not _is_log(files[0], settings))):
        settings = Sessions(path=[url], format="lines", encoding=settings.encoding, item_type=settings.item_type)
    return files[0], settings


def _read(file: InputFile, settings: Sessions, integer_types: Collection[str]) -> Iterator[tuple[pa.Array, pa.Array]]:
    plan, collected = plan_splits(file, file_options(settings), settings.columns, WHOLE_FILE), []
    integers = {*plan.integer_roles, *integer_types, *[SESSION] * settings.by_line}
    id_types = [pa.int64() if owner in integers else pa.string() for owner in settings.owners]
    for split in plan.splits:
        for batch in read_clicks(split, settings, integer_users=USER in integer_types):
            raise_on_first(split, batch, batch["problem"].is_valid(), "text", "cannot be read as a click")
            raise_on_first(split, batch, batch["session"].is_null(), "item", f"has no {settings.owners[0]}")
            raise_on_first(split, batch, batch["item"].is_null(), "session", "has no item")
            if settings.item_type in integer_types:  # in their one spelling, as in training
                items = pc.coalesce(parse_integers(batch["item"]).cast(pa.string()), batch["item"])
                batch = batch.set_column(batch.schema.get_field_index("item"), "item", items)
            if settings.by_line:
                yield from _grouped(pa.table(batch), *id_types)
            else:
                collected.append(batch)
    if collected:
        clicks = pa.Table.from_batches(collected)
        clicks = _with_owners(clicks) if settings.owners == [SESSION, USER] else clicks
        yield from _grouped(_in_order(clicks, settings.gap_microseconds), *id_types)


def _is_log(file: InputFile, settings: Sessions) -> bool:
    url = file.url
    named = [column for column in settings.columns.values() if isinstance(column, str)]
    if not named:
        return True
    with suppress(InputError):
        table = open_table(file, settings, settings.columns)
        if any(matching(column, table.names) for column in named):
            return True
    head = next(sniff(url, FileOptions(format="lines", encoding=settings.encoding), {}).read(Span(), [0], 0), None)
    widths = {len(re.split(r"[\s,;|]+", line)) for line in head.cells[0][:HEAD_LINES].to_pylist()} if head else set()
    if head and len(head.line) > 1 and len(widths) == 1 and min(widths) >= len(settings.columns):
        raise InputError(
            f"{url} may be a log or one session a line: every line has {min(widths)} cells, and none is called "
            f"{' or '.join(named)}.\nGive a log the config's header, or say --lines."
        )
    return False


def _with_owners(clicks: pa.Table) -> pa.Table:
    """As in `cut_sessions.sql`, a click with no user gets its session's user, if the session has exactly one."""
    users = clicks.group_by("session").aggregate([("user", "min"), ("user", "max")])
    only = pc.if_else(pc.equal(users["user_min"], users["user_max"]), users["user_min"], None)
    indices = pc.index_in(clicks["session"], users["session"].combine_chunks())
    return clicks.append_column("owner", pc.coalesce(clicks["user"], only.take(indices)))


def _in_order(clicks: pa.Table, gap: int | None) -> pa.Table:
    keys = [key for key in ("session", "owner", "time", "place", "line") if key in clicks.column_names]
    clicks = clicks.sort_by([(key, "ascending") for key in keys])
    if gap is None:
        return clicks
    starts = _starts(clicks)
    users = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(clicks)))
    visits = np.cumsum(np.append(False, np.diff(clicks["time"].to_numpy()) > gap))
    return clicks.filter(visits == np.maximum.reduceat(visits, starts)[users])


def _starts(clicks: pa.Table) -> np.ndarray:
    keys = [clicks[key].fill_null("") for key in ("session", "owner") if key in clicks.column_names]
    changes = [pc.not_equal(key[1:], key[:-1]).to_numpy().astype(bool) for key in keys]
    return np.flatnonzero(np.append(True, np.any(changes, axis=0)))


def _grouped(
    clicks: pa.Table, id_type: pa.DataType, user_type: pa.DataType | None = None
) -> Iterator[tuple[pa.Array, pa.Array]]:
    if not len(clicks):
        return
    starts = _starts(clicks)
    ids = clicks["session"].combine_chunks().take(starts).cast(id_type)
    if user_type:
        users = clicks["owner"].combine_chunks().take(starts).cast(user_type)
        ids = pa.StructArray.from_arrays([ids, users], ["id", "user"])
    items = pa.ListArray.from_arrays(np.append(starts, len(clicks)).astype(np.int32), clicks["item"].combine_chunks())
    for start in range(0, len(ids), _SESSIONS_AT_ONCE):
        yield ids.slice(start, _SESSIONS_AT_ONCE), items.slice(start, _SESSIONS_AT_ONCE)
