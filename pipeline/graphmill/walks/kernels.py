"""Sampling kernels. Each fills `out` with the walks at a range of places in the shuffled order.

A draw is a hash of (seed, walk, step, attempt), so a walk is the same however the work is cut up or retried.
"""

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel, leaf
from graphmill.walks.arcs import TOGETHER, Arcs, pick
from graphmill.walks.sampling import fraction, mix, shuffled

PADDING = -1
MIN_ATTEMPTS = 32


@leaf
def find(neighbors: Array, first: int, degree: int, row: int) -> int:
    """The arc to `row` among a slot's arcs, or -1."""
    if degree == 0:
        return -1
    while degree > 1:
        half = degree >> 1
        first += half if neighbors[first + half] <= row else 0
        degree -= half
    return first if neighbors[first] == row else -1


@leaf
def _share(shares: Array, arc: int, degree: int) -> float:
    return float(shares[arc]) if len(shares) else 1 / degree


@leaf
def _bias(arcs: Arcs, previous: int, row: int, back: float, away: float) -> float:
    if row == previous:
        return back
    return 1.0 if find(arcs.neighbors, arcs.spans[previous, 0], arcs.spans[previous, 1], row) >= 0 else away


@leaf
def return_area(arcs: Arcs, first: int, degree: int, previous: int, back: float, ceiling: float) -> float:
    """What the return arc has above the ceiling gets an area of its own, so a small p costs no attempts."""
    arc = find(arcs.neighbors, first, degree, previous) if back > ceiling else -1
    return (back - ceiling) * _share(arcs.shares, arc, degree) if arc >= 0 else 0.0


@leaf
def pick_by_scan(
    neighbors: Array, shares: Array, near: Array, previous: int, row: int, key: np.uint64, back: float, away: float
) -> int:
    """node2vec's step by a look at every arc of one slot. `near` is the neighbours of `previous`."""
    total = 0.0
    for arc in range(len(neighbors)):
        other = neighbors[arc]
        bias = back if other == previous else 1.0 if find(near, 0, len(near), other) >= 0 else away
        weight = _share(shares, arc, len(neighbors)) * bias
        total += weight
        if fraction(mix(~key, arc)) * total < weight:
            row = other
    return row


@leaf
def _pick_second_order(
    arcs: Arcs, first: int, degree: int, previous: int, row: int, key: np.uint64, back: float, away: float
) -> int:
    """node2vec's step by rejection, as in KnightKing. `row` is the first candidate, `back` 1/p and `away` 1/q.

    `shuffle/kernels.py` makes the same draws in two halves.
    """
    ceiling, floor = max(1.0, away), min(1.0, away)
    extra = return_area(arcs, first, degree, previous, back, ceiling)
    for attempt in range(1, max(MIN_ATTEMPTS, degree)):
        height = fraction(mix(key, 2 * attempt)) * (ceiling + extra)
        if height >= ceiling:
            return previous
        if (row != previous and height < floor) or height < _bias(arcs, previous, row, back, away):
            return row
        row = pick(arcs, first, degree, mix(key, 2 * attempt + 1))
    # So many rejections that a look at every arc is cheaper. It is just as exact.
    own, near = slice(first, first + degree), arcs.neighbors[arcs.spans[previous, 0] :][: arcs.spans[previous, 1]]
    return pick_by_scan(arcs.neighbors[own], arcs.shares[own], near, previous, row, key, back, away)


@leaf
def walk_at(routes: Array, seed: int, place: int) -> tuple[int, np.uint64, int]:
    """The route, the key and the first row of the walk at a place in the shuffled order."""
    walk = shuffled(place, routes[-1, 2], mix(seed, 0))
    route = 0
    while walk >= routes[route, 2]:
        route += 1
    return route, mix(mix(seed, 1), walk), routes[route, 0] + walk % routes[route, 1]


@kernel
def sample_walks(
    arcs: Arcs, routes: Array, views: Array, p: float, q: float, seed: int, place: int, out: Array
) -> Array:
    """Fill `out` with the walks from `place` on, and return the route of each.

    A row of `routes` is the first start row, the number of start rows, and the number of walks up to and
    including this route's. `views[route, step]` is the view that the step takes, or -1 past the route's end.
    """
    route_of = np.zeros(len(out), np.int64)
    keys = np.empty(TOGETHER, np.uint64)
    spans = np.empty((TOGETHER, 2), np.int64)
    for start in range(0, len(out), TOGETHER):
        walks, its_routes = out[start : start + TOGETHER], route_of[start : start + TOGETHER]
        for walker in range(len(walks)):
            its_routes[walker], keys[walker], walks[walker, 0] = walk_at(routes, seed, place + start + walker)
        for step in range(1, out.shape[1]):
            for walker in range(len(walks)):
                here, view = walks[walker, step - 1], views[its_routes[walker], step - 1]
                spans[walker, 1] = 0
                if here != PADDING and view >= 0:
                    slot = arcs.bases[view] + here
                    spans[walker, 0], spans[walker, 1] = arcs.spans[slot, 0], arcs.spans[slot, 1]
            for walker in range(len(walks)):
                first, degree = spans[walker, 0], spans[walker, 1]
                walks[walker, step] = pick(arcs, first, degree, mix(keys[walker], step)) if degree else PADDING
            if step == 1 or p == q == 1:
                continue
            for walker in range(len(walks)):
                first, degree = spans[walker, 0], spans[walker, 1]
                if degree > 1:
                    previous, row, key = walks[walker, step - 2], walks[walker, step], mix(keys[walker], step)
                    walks[walker, step] = _pick_second_order(arcs, first, degree, previous, row, key, 1 / p, 1 / q)
    return route_of
