"""A dataset's events and sessions as interactions between users and items."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import directions_between
from graphmill.config.target import Target
from graphmill.dataset.interactions import Interactions
from graphmill.dataset.view import Dataset, Events
from graphmill.dataset.votes import count_votes
from graphmill.runtime.arrays import Array


def edge_interactions(
    dataset: Dataset,
    users: Sequence[str],
    items: str,
    relations: Sequence[str] = (),
    sample: Array | None = None,
    target: Target | None = None,
) -> Interactions:
    """The users' types follow each other. Weights are in units of a typical event.

    `sample` says of each user whether their events are wanted. Without a `target`, all events are worth the same.
    """
    parts, worths, num_users = [], list[Array](), 0
    for kind in users:
        wanted = None if sample is None else sample[num_users : num_users + dataset.counts[kind]]
        by_relation = {
            name: dataset.events(kind, items, [name], wanted) for name in relations or dataset.config.learnt_edges
        }
        worths += [event_worth(dataset, target, name, each) for name, each in by_relation.items() if target]
        events = Events.joined(list(by_relation.values()))
        del by_relation
        if kind == items and len(events.sources):
            events = Events.joined([events, own := _taking_themselves(events)])
            worths += [np.full(len(own.sources), np.nan, np.float32)] * bool(target)
        parts.append(events._replace(sources=num_users + events.sources))
        num_users += dataset.counts[kind]
    sources, targets, weights, times, _, is_latest = parts[0] if len(parts) == 1 else Events.joined(parts)
    weights = (weights / np.median(weights) if len(weights) else weights).clip(1e-6, 1e9).astype(np.float32)
    if times.any():  # the rows of a relation without times then count as the oldest
        is_latest = is_latest & (times != 0)
    votes = count_votes(sources, targets, times)
    shape = num_users, dataset.counts[items]
    return Interactions(sources, targets, weights, times, is_latest, votes, shape, worth=_relative_worth(worths))


def event_worth(dataset: Dataset, target: Target, relation: str, events: Events) -> Array:
    """Of some events of one relation."""
    by_kind = np.array(target.worth_by_kind(relation, dataset.config.edges[relation]), np.float32)
    worth: Array = by_kind[events.kinds]
    return worth


def _relative_worth(parts: list[Array]) -> Array | None:
    """As shares of the highest, unless all are equal. NaN stands for an event that is no row of the input."""
    worth = np.concatenate([np.empty(0, np.float32), *parts])
    highest = np.nanmax(worth, initial=0)
    if not (worth < highest).any():
        return None
    shares: Array = np.nan_to_num(worth / highest)
    return shares


def _taking_themselves(events: Events) -> Events:
    """A node that links to its own type has also taken itself, at the start."""
    nodes = np.unique(events.sources)
    values = np.median(events.weights), events.times.min(), np.int16(0), False
    return Events(nodes, nodes, *(np.full(len(nodes), each) for each in values))


def session_interactions(dataset: Dataset) -> Interactions:
    """The sessions as users, oldest first. A click's time is its session's place in that order."""
    assert dataset.config.sessions
    table = pa.concat_tables(dataset.sessions()).flatten()
    table = table.sort_by([(f"ending.{key}", "ascending") for key in ("time", "file", "line")])
    lists = table["items"].combine_chunks()
    sessions, items = pc.list_parent_indices(lists).to_numpy(), lists.flatten().to_numpy()
    is_latest = dataset.is_latest(table["split"].to_numpy())[sessions]
    shape = len(lists), dataset.counts[dataset.config.sessions.item_type]
    votes = count_votes(_accounts(table)[sessions], items, table["ending.time"].to_numpy()[sessions])
    weights = np.ones(len(items), np.float32)
    return Interactions(sessions, items, weights, sessions, is_latest, votes, shape, is_ordered=True)


def _accounts(sessions: pa.Table) -> Array:
    """A number for each session's user, or else for its ID. Where pauses cut the sessions, that is the user's."""
    accounts: Array = pc.rank(sessions["id"], tiebreaker="dense").to_numpy().astype(np.int64)
    if "owner" in sessions.column_names:
        users = pc.rank(sessions["owner"], tiebreaker="dense").to_numpy().astype(np.int64)
        accounts = np.where(sessions["owner"].is_valid(), accounts.max(initial=0) + users, accounts)
    return accounts


def interactions_behind(
    dataset: Dataset, source: str, items: str, by_session: bool, target: Target | None
) -> Interactions:
    """What tells how popular the entries of a list are: the relations from its type, or else from any."""
    if by_session:
        return session_interactions(dataset)
    edges = dataset.config.learnt_edges
    linking = [kind for kind in dataset.config.node_types if directions_between(edges, kind, items)]
    return edge_interactions(dataset, [source] if source in linking or not linking else linking, items, target=target)
