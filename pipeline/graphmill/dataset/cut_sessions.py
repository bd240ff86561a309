"""From accepted clicks to sessions: cut, filtered, and split by time."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from graphmill.config.sessions import SESSIONS, USER, Sessions
from graphmill.dataset.nodes import ID_LIST
from graphmill.dataset.session_periods import find_session_periods
from graphmill.dataset.workspace import NodeList, Workspace
from graphmill.spark.jobs import Batches, collect, consume, persist_to_disk, query, scan_parts, task_name
from graphmill.store.outputs import Part
from graphmill.store.parts import TableWriter
from graphmill.store.run import Run
from graphmill.store.splits import Split

_ACCEPTED = (
    "session string, user string, item string, time long, place double, file int, line long, in_test_file boolean"
)
_CUTOFF_SAMPLE = 200_000
_DAY = 86_400_000_000


Ending = tuple[int, int, int]  # the time, file and line of a session's last click
_NEVER: Ending = (2**63 - 1, 0, 0)


class SplitClicks(NamedTuple):
    frame: DataFrame  # each click with its session, and a status that is null if the gated view learns from it
    starts: dict[Split, Ending]  # of the two latest periods


def make_clicks(session: SparkSession, run: Run, cleanup: ExitStack) -> SplitClicks:
    config, validated = run.config, run.validate.output
    settings = config.sessions
    assert settings
    views = {
        "accepted_clicks": scan_parts(session, run.validate.folder, validated.clicks, _ACCEPTED),
        "deleted": scan_parts(session, run.validate.folder, validated.deleted, ID_LIST),
    }
    types = {"item_type": settings.item_type, "user_type": USER}
    numbers = {key: config.id_types.index(kind) if kind in config.id_types else -1 for key, kind in types.items()}
    clicks = query(session, "cut_sessions", views, gap=settings.gap_microseconds or -1, **numbers)
    if settings.min_length > 1 or settings.min_item_count > 1:
        limits = settings.model_dump(include={"min_length", "min_item_count"})
        clicks = query(session, "filter_sessions", {"clicks": persist_to_disk(clicks, cleanup)}, **limits)
    clicks = persist_to_disk(clicks, cleanup)
    every = 1 + validated.counts[SESSIONS].accepted // _CUTOFF_SAMPLE
    endings = sorted(map(tuple, collect(query(session, "session_endings", {"clicks": clicks}, sample_every=every))))
    test_start = _start_of_test(clicks, settings, endings, config.holdout.session_share)
    if config.holdout.has_sessions:
        cutoff = dict(zip(("time", "file", "line"), test_start, strict=True))
        marked = query(session, "split_sessions", {"clicks": clicks}, refits=config.refits, **cutoff)
        clicks = persist_to_disk(marked, cleanup)
    return SplitClicks(clicks, find_session_periods(clicks, every))


def _start_of_test(clicks: DataFrame, settings: Sessions, endings: list[Ending], share: float) -> Ending:
    if not settings.test_days:
        return _start_of_newest(endings, share)
    [(newest,)] = collect(clicks.where("status IS NULL").agg({"time": "max"}))
    # A session that ends exactly on the cut-off is trained on.
    return _NEVER if newest is None else (newest - round(settings.test_days * _DAY) + 1, 0, 0)


def _start_of_newest(endings: list[Ending], share: float) -> Ending:
    count = int(round(len(endings) * share, 6))
    return endings[-count] if count else _NEVER


def list_items(run: Run, clicks: SplitClicks, space: Workspace) -> list[NodeList]:
    """The items that some view learns from. Their clicks count as edges."""
    assert run.config.sessions
    kind = run.config.node_types.index(run.config.sessions.item_type)

    def write(batches: Batches) -> list[Part]:
        writer = TableWriter(space.root, f"{space.scratch}/items-{task_name()}")
        for batch in batches:
            counts = {"inner": batch["gated"], "gated": batch["gated"], "final": batch["final"]}
            degrees = {name: counts[view] for view, name in space.degree_columns.items()}
            writer.add(pa.record_batch({"type": np.full(len(batch), kind), "id": batch["item"], **degrees}))
        return writer.close()

    items = query(clicks.frame.sparkSession, "count_items", {"clicks": clicks.frame}, refits=run.config.refits)
    parts = consume(items, write, Part)
    return [NodeList(space.root, part, has_degrees=True) for part in parts]
