"""A batch of sessions as one graph without padding. Each session's distinct items are its nodes."""

from typing import Any, NamedTuple

import numpy as np

from graphmill.runtime.arrays import Array, pair_keys, split_keys


class SessionGraphs(NamedTuple):
    """The fields are numpy arrays, or tensors in training."""

    items: Any  # [nodes]
    click_nodes: Any  # [clicks]
    click_sessions: Any  # [clicks], ascending
    click_ages: Any  # [clicks]: 0 for a session's last
    last_clicks: Any  # [sessions]
    sources: Any  # [edges]: nodes
    targets: Any
    in_shares: Any  # [edges, 1]: one over the target's in-degree
    out_shares: Any  # [edges, 1]: one over the source's out-degree


def session_graphs(clicks: Array) -> SessionGraphs:
    """`clicks` has a row of items for each session, oldest first, padded with -1 on the left. None is empty."""
    sessions, columns = np.nonzero(clicks >= 0)
    nodes, click_nodes = np.unique(pair_keys(sessions, clicks[sessions, columns]), return_inverse=True)
    _, items = split_keys(nodes)
    ages = clicks.shape[1] - 1 - columns
    followed = np.flatnonzero(ages)
    sources, targets = split_keys(np.unique(pair_keys(click_nodes[followed], click_nodes[followed + 1])))
    in_shares, out_shares = ((1 / np.bincount(ends)[ends, None]).astype(np.float32) for ends in (targets, sources))
    last_clicks = np.flatnonzero(ages == 0)
    return SessionGraphs(items, click_nodes, sessions, ages, last_clicks, sources, targets, in_shares, out_shares)
