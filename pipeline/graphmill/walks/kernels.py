"""Sampling kernels. Each fills `out` with the walks at a range of places in the shuffled order.

A draw is a hash of (seed, walk, step, attempt), so a walk is the same however the work is cut up or retried.
"""

import numpy as np

from graphmill.arcs import Arcs, pick
from graphmill.sampling import Array, fraction, kernel, mix, shuffled

PADDING = -1

# A step is bound by memory latency. The loads of this many walkers overlap.
_TOGETHER = 256
_MIN_ATTEMPTS = 32


@kernel
def _find(arcs: Arcs, first: int, degree: int, row: int) -> int:
    """The arc to `row` among a slot's arcs, or -1."""
    if degree == 0:
        return -1
    while degree > 1:
        half = degree >> 1
        first += half if arcs.neighbors[first + half] <= row else 0
        degree -= half
    return first if arcs.neighbors[first] == row else -1


@kernel
def _share(arcs: Arcs, arc: int, degree: int) -> float:
    return float(arcs.shares[arc]) if len(arcs.shares) else 1 / degree


@kernel
def _bias(arcs: Arcs, previous: int, row: int, back: float, away: float) -> float:
    if row == previous:
        return back
    return 1.0 if _find(arcs, arcs.spans[previous, 0], arcs.spans[previous, 1], row) >= 0 else away


@kernel
def _pick_second_order(
    arcs: Arcs, first: int, degree: int, previous: int, row: int, key: np.uint64, back: float, away: float
) -> int:
    """node2vec's step by rejection, as in KnightKing. `row` is the first candidate, `back` 1/p and `away` 1/q."""
    ceiling, floor = max(1.0, away), min(1.0, away)
    # What the return arc has above the ceiling gets an area of its own, so a small p costs no attempts.
    arc = _find(arcs, first, degree, previous) if back > ceiling else -1
    extra = (back - ceiling) * _share(arcs, arc, degree) if arc >= 0 else 0.0
    for attempt in range(1, max(_MIN_ATTEMPTS, degree)):
        height = fraction(mix(key, 2 * attempt)) * (ceiling + extra)
        if height >= ceiling:
            return previous
        if (row != previous and height < floor) or height < _bias(arcs, previous, row, back, away):
            return row
        row = pick(arcs, first, degree, mix(key, 2 * attempt + 1))
    # So many rejections that a look at every arc is cheaper. It is just as exact.
    total = 0.0
    for arc in range(first, first + degree):
        weight = _share(arcs, arc, degree) * _bias(arcs, previous, arcs.neighbors[arc], back, away)
        total += weight
        if fraction(mix(~key, arc - first)) * total < weight:
            row = arcs.neighbors[arc]
    return row


@kernel
def sample_walks(
    arcs: Arcs, routes: Array, views: Array, p: float, q: float, seed: int, place: int, out: Array
) -> Array:
    """Fill `out` with the walks from `place` on, and return the route of each.

    A row of `routes` is the first start row, the number of start rows, and the number of walks up to and
    including this route's. `views[route, step]` is the view that the step takes, or -1 past the route's end.
    """
    order_key, walk_key = mix(seed, 0), mix(seed, 1)
    route_of = np.zeros(len(out), np.int64)
    keys = np.empty(_TOGETHER, np.uint64)
    spans = np.empty((_TOGETHER, 2), np.int64)
    for start in range(0, len(out), _TOGETHER):
        walks, its_routes = out[start : start + _TOGETHER], route_of[start : start + _TOGETHER]
        for walker in range(len(walks)):
            walk = shuffled(place + start + walker, routes[-1, 2], order_key)
            route = 0
            while walk >= routes[route, 2]:
                route += 1
            its_routes[walker], keys[walker] = route, mix(walk_key, walk)
            walks[walker, 0] = routes[route, 0] + walk % routes[route, 1]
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
