"""The draws of `walks/kernels.py`, for walkers that see one shard at a time.

A node2vec step needs the arcs of two nodes. `propose` runs where the walker is, and lists the pending candidates: those
accepted or rejected by whether the previous node has an arc to them. `resolve` runs in that node's shard. So a
walker carries a few candidates. Carrying the previous node's neighbours would copy a hub's for each of its walkers.
"""

from typing import NamedTuple

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel
from graphmill.walks.arcs import Arcs, pick
from graphmill.walks.kernels import MIN_ATTEMPTS, PADDING, find, pick_by_scan, return_area, walk_at
from graphmill.walks.sampling import fraction, mix, shuffled


class Pending(NamedTuple):
    """Pending candidates, as three flat lists. Walker `w` has `offsets[list, w]:offsets[list, w + 1]` of each."""

    offsets: Array  # [3, walkers + 1]
    candidates: Array
    neighbors: Array  # its node's arcs, if every attempt may be rejected
    shares: Array  # their shares, if there are weights


@kernel
def walks_at(routes: Array, seed: int, indices: Array, step: int) -> tuple[Array, Array, Array]:
    """Each walk's route, its key for `step`, and its first row."""
    count = len(indices)
    route_of, keys, starts = np.empty(count, np.int64), np.empty(count, np.uint64), np.empty(count, np.int32)
    for walker in range(count):
        route_of[walker], key, starts[walker] = walk_at(routes, seed, indices[walker])
        keys[walker] = mix(key, step)
    return route_of, keys, starts


@kernel
def samples_at(total: float, count: int, seed: int, indices: Array) -> tuple[Array, Array]:
    """Where `sample_edges` puts each sample along the `total` weight, and the bits that pick its arc."""
    points, bits = np.empty(len(indices)), np.empty(len(indices), np.uint64)
    for index in range(len(indices)):
        sample = shuffled(indices[index], count, mix(seed, 0))
        points[index], bits[index] = (sample + 0.5) * (total / count), mix(mix(seed, 1), sample)
    return points, bits


@kernel
def pick_each(arcs: Arcs, slots: Array, keys: Array) -> Array:
    rows = np.empty(len(slots), np.int32)
    for walker in range(len(slots)):
        first, degree = arcs.spans[slots[walker], 0], arcs.spans[slots[walker], 1]
        rows[walker] = pick(arcs, first, degree, keys[walker]) if degree else PADDING
    return rows


@kernel
def propose(
    arcs: Arcs, slots: Array, previous: Array, rows: Array, keys: Array, back: float, away: float, room: int
) -> Pending:
    """Turn `rows` from each walker's first candidate into the one it takes if all its pending ones are rejected.

    It stops after the walker whose lists fill `room`, and the width of `offsets` says how far it came.
    """
    ceiling, floor = max(1.0, away), min(1.0, away)
    size = room + max(MIN_ATTEMPTS, arcs.spans[:, 1].max())
    candidates, neighbors, shares = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    offsets = np.zeros((3, len(rows) + 1), np.int32)
    done = num_candidates = num_neighbors = num_shares = 0
    while done < len(rows) and num_candidates + num_neighbors < room:
        if rows[done] != PADDING and arcs.spans[slots[done], 1] > 1:
            first, degree = arcs.spans[slots[done], 0], arcs.spans[slots[done], 1]
            before, row, key = np.int64(previous[done]), np.int64(rows[done]), keys[done]
            extra = return_area(arcs, first, degree, int(before), back, ceiling)
            for attempt in range(1, max(MIN_ATTEMPTS, degree)):
                height = fraction(mix(key, 2 * attempt)) * (ceiling + extra)
                if height >= ceiling:
                    row = before
                    break
                if height < (back if row == before else floor):
                    break
                if row != before:
                    candidates[num_candidates] = row
                    num_candidates += 1
                row = pick(arcs, first, degree, mix(key, 2 * attempt + 1))
            else:
                own, its_shares = arcs.neighbors[first : first + degree], arcs.shares[first : first + degree]
                if away == 1:  # then it makes no difference what the previous node is next to
                    row = np.int64(pick_by_scan(own, its_shares, own[:0], int(before), int(row), key, back, away))
                else:
                    for arc in range(degree):
                        neighbors[num_neighbors + arc] = own[arc]
                    for arc in range(len(its_shares)):
                        shares[num_shares + arc] = its_shares[arc]
                    num_neighbors, num_shares = num_neighbors + degree, num_shares + len(its_shares)
            rows[done] = row
        done += 1
        offsets[0, done], offsets[1, done], offsets[2, done] = num_candidates, num_neighbors, num_shares
    lists = candidates[:num_candidates], neighbors[:num_neighbors], shares[:num_shares]
    return Pending(offsets[:, : done + 1], *lists)


@kernel
def resolve(
    arcs: Arcs, slots: Array, previous: Array, rows: Array, keys: Array, back: float, away: float, pending: Pending
) -> None:
    """Finish the step in `rows` for the walkers with pending candidates. `slots` are those of their previous nodes."""
    offsets = pending.offsets
    for walker in range(len(rows)):
        first, degree = arcs.spans[slots[walker], 0], arcs.spans[slots[walker], 1]
        for index in range(offsets[0, walker], offsets[0, walker + 1]):
            # Its height lies between 1 and `away`, so it is taken if its bias is the larger of the two.
            if (find(arcs.neighbors, first, degree, pending.candidates[index]) >= 0) == (away < 1):
                rows[walker] = pending.candidates[index]
                break
        else:
            if offsets[1, walker] < offsets[1, walker + 1]:
                neighbors = pending.neighbors[offsets[1, walker] : offsets[1, walker + 1]]
                shares = pending.shares[offsets[2, walker] : offsets[2, walker + 1]]
                near, key = arcs.neighbors[first : first + degree], keys[walker]
                rows[walker] = pick_by_scan(neighbors, shares, near, previous[walker], rows[walker], key, back, away)
