"""A run's edges and sessions as logs."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import directions_between
from graphmill.dataset.interactions import Interactions
from graphmill.store.events import Events, read_events
from graphmill.store.outputs import SessionSplit
from graphmill.store.parts import read_table
from graphmill.store.run import Run


def stacked_log(run: Run, users: Sequence[str], items: str, relations: Sequence[str] = ()) -> Interactions:
    """The users' types follow each other. A node that links to its own type has also taken itself, at the start."""
    graph, parts, start = run.graph.output, [], 0
    for kind in users:
        events = read_events(run, kind, items, relations)
        parts.append(events._replace(sources=start + events.sources))
        if kind == items and len(nodes := np.unique(events.sources)):
            weight, time = np.median(events.weights), events.times.min()
            parts.append(Events(start + nodes, nodes, np.full(len(nodes), weight), np.full(len(nodes), time)))
        start += graph.type_named(kind).count
    events = parts[0] if len(parts) == 1 else Events(*map(np.concatenate, zip(*parts, strict=True)))
    return Interactions.of(events, (start, graph.type_named(items).count), list(users) == [items])


def session_log(run: Run) -> Interactions:
    """The training sessions as users, oldest first. A click's time is its session's place in that order."""
    assert run.config.sessions
    graph = run.graph.output
    table = pa.concat_tables(read_table(run.graph.folder, part) for part in graph.sessions)
    table = table.filter(pc.field("use") == int(SessionSplit.train)).flatten()
    # The first release stored no endings.
    keys = [name for name in table.column_names if name.startswith("ending.")] or ["id"]
    lists = table.sort_by([(key, "ascending") for key in keys])["items"].combine_chunks()
    sessions, items = pc.list_parent_indices(lists).to_numpy(), lists.flatten().to_numpy()
    shape = len(lists), graph.type_named(run.config.sessions.item_type).count
    return Interactions(sessions, items, np.ones(len(items), np.float32), sessions, shape, is_ordered=True)


def log_behind(run: Run, source: str, target: str, by_session: bool) -> Interactions:
    """What tells how popular the targets of a list are: the relations from its type, or else from any."""
    edges = run.config.learnt_edges
    linking = [kind for kind in run.config.node_types if directions_between(edges, kind, target)]
    if by_session:
        return session_log(run)
    return stacked_log(run, [source] if source in linking or not linking else linking, target)
