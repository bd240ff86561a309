"""For each item, those that its users took soon after it, and with less weight soon before.

Two different items that one user took `gap` events apart count 1 / gap, times the lower of their votes.
"""

from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Interactions
from graphmill.dataset.log import Log
from graphmill.ranking.item_blocks import ItemBlocks
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import strongest_in_rows
from graphmill.runtime.sparse import batch_starts, scaled

_WINDOW = 5
_BACKWARD = 0.5
_GAPS = np.arange(-_WINDOW, _WINDOW + 1)
_WEIGHTS = (np.where(_GAPS < 0, _BACKWARD, _GAPS > 0) / np.abs(_GAPS).clip(1)).astype(np.float32)
_SOURCE_POWER, _TARGET_POWER = -0.7, -0.2  # of the items' totals, or popular items would lead
_EVENTS_AT_ONCE = 100_000


def transitions(log: Log, k: int) -> sparse.csr_array:
    blocks = ItemBlocks.of(log, entries_per_user=len(log.sample.users) / max(len(log.sample.evidence.votes), 1))
    sent = log.map_events(_send, **blocks._asdict())
    leaving, arriving = log.workers.total(sent.parts, lambda part: part.get("totals"))

    def block(by_item: sparse.csr_array, first: int, factors: Array) -> sparse.csr_array:
        users, items, votes = map(sent.mapped, ("users", "items", "votes"))
        damping = sparse.diags_array(factors, format="csr")
        starts = batch_starts(np.diff(by_item.indptr), _EVENTS_AT_ONCE).tolist() or [0]
        rows = [
            strongest_in_rows(
                _windows(by_item[start:stop], users, items, votes, len(factors)), damping, k, first + start
            )
            for start, stop in zip(starts, [*starts[1:], by_item.shape[0]], strict=True)
        ]
        return sparse.vstack(rows, "csr")

    factors = power(arriving + _BACKWARD * leaving, _TARGET_POWER)
    strongest = blocks.finish(log, sent, "items", block, factors=factors)
    return scaled(strongest, rows=power(leaving + _BACKWARD * arriving, _SOURCE_POWER))


def _send(events: Interactions, first_user: int, starts: Array, shares: Array) -> dict[str, Any]:
    """The events in the order of time, between empty ones so that every window is whole."""
    order, num_items = events.order_by_time(), events.shape[1]
    users, items, votes = (
        events.users[order].astype(np.int32),
        events.items[order].astype(np.int32),
        events.votes[order],
    )
    leaving, arriving = np.zeros((2, len(order)), np.float32)
    for gap in range(1, _WINDOW + 1):
        counts = (users[:-gap] == users[gap:]) & (items[:-gap] != items[gap:])
        weights = counts * np.minimum(votes[:-gap], votes[gap:]) / np.float32(gap)
        leaving[:-gap] += weights
        arriving[gap:] += weights
    totals = np.array([np.bincount(items, each, num_items) for each in (leaving, arriving)], np.float32)
    places = _WINDOW + np.arange(len(order))
    sent = ItemBlocks(starts, shares).send(items, places, np.ones(len(order), np.float32), first_user + users)
    padded = {name: np.pad(each, _WINDOW) for name, each in (("users", users), ("items", items), ("votes", votes))}
    return sent | padded | {"totals": totals}


def _windows(by_item: sparse.csr_array, users: Array, items: Array, votes: Array, num_items: int) -> sparse.csr_array:
    """For each item, the items around each of its events. An item may have several entries in a row."""
    near_users, near_items, near_votes = (
        np.lib.stride_tricks.sliding_window_view(each, len(_GAPS))[by_item.indices - _WINDOW]
        for each in (users, items, votes)
    )
    weights = np.minimum(near_votes, near_votes[:, [_WINDOW]]) * _WEIGHTS
    weights *= (near_users == near_users[:, [_WINDOW]]) * by_item.data[:, None]
    rows = weights.ravel(), near_items.ravel(), (len(_GAPS) * by_item.indptr).astype(np.int32)
    return sparse.csr_array(rows, (by_item.shape[0], num_items))
