"""The graph as the sampling kernels see it: flat, memory-mapped arrays, built once on each executor or host."""

import fcntl
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphmill.config.edges import Direction
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.compiler import kernel, leaf
from graphmill.store.csr import read_arcs
from graphmill.store.location import Location
from graphmill.store.outputs import Csr, StoredGraph
from graphmill.store.parts import read_array
from graphmill.walks.sampling import below, fill_alias, keeps, mix, shuffled

# The directions that one step chooses among.
View = tuple[Direction, ...]

# Sampling is bound by memory latency. The loads of this many samples overlap.
TOGETHER = 256
_BUCKETS = 2048


class Arcs(NamedTuple):
    """Row `r` of view `v` has the slot `bases[v] + r`. The last three arrays are empty without weights."""

    bases: Array  # [views]
    spans: Array  # [slots, 2]: the first arc and the number of arcs
    neighbors: Array  # [arcs], ascending within a slot
    aliases: Array  # [arcs, 2]
    shares: Array  # [arcs]: the arc's part of its slot's weight
    strengths: Array  # [slots]: the slot's weight


_LAYOUT = {
    "bases": (np.int64, ()),
    "spans": (np.int64, (2,)),
    "neighbors": (np.int32, ()),
    "aliases": (np.int32, (2,)),
    "shares": (np.float32, ()),
    "strengths": (np.float64, ()),
}


@leaf
def pick(arcs: Arcs, first: int, degree: int, bits: np.uint64) -> Any:
    """One of a slot's neighbours, by weight."""
    arc = first + below(bits, degree)
    row = arcs.neighbors[arc]
    if len(arcs.aliases):  # both are loaded, since a branch on what is not in the cache would stall the next sample
        row += (arcs.aliases[arc, 1] - row) * (not keeps(bits, arcs.aliases[arc, 0]))
    return np.int64(row)


@kernel
def _search_together(bounds: Array, points: Array) -> Array:
    """The first bound above each point, as `np.searchsorted` finds it. The searches go in step."""
    lowest = np.searchsorted(bounds, points.min(), "right")
    found, size = np.full(len(points), lowest), np.searchsorted(bounds, points.max(), "right") + 1 - lowest
    while size > 1:
        half = size >> 1
        for index in range(len(points)):
            found[index] += half * (bounds[np.uint64(found[index] + half - 1)] <= points[index])
        size -= half
    return found


@kernel
def _roughly_sorted(samples: Array, count: int) -> Array:
    """Rows of (sample, its index), in buckets of samples that lie near each other in `0..count-1`."""
    shift = 0
    while count >> shift > _BUCKETS:
        shift += 1
    starts, ordered = np.zeros(_BUCKETS + 2, np.int64), np.empty((len(samples), 2), np.int64)
    for sample in samples:
        starts[(sample >> shift) + 1] += 1
    starts = starts.cumsum()
    for index, sample in enumerate(samples):
        place = starts[sample >> shift]
        ordered[place, 0], ordered[place, 1], starts[sample >> shift] = sample, index, place + 1
    return ordered


@kernel
def sample_edges(arcs: Arcs, bounds: Array, count: int, seed: int, place: int, out: Array) -> None:
    """Fill `out` with samples of the arcs from `place` on, of `count` in all.

    `bounds` is the running total of the rows' weights. The samples are spread evenly along it, so without
    weights, `count` samples take each of `count` arcs exactly once.
    """
    order_key, arc_key, spacing = mix(seed, 0), mix(seed, 1), bounds[-1] / count
    samples = np.empty(len(out), np.int64)
    for index in range(len(out)):
        samples[index] = shuffled(place + index, count, order_key)
    ordered = _roughly_sorted(samples, count)  # so that the graph is read from end to end, and not at random
    for start in range(0, len(out), TOGETHER):
        batch = ordered[start : start + TOGETHER]
        points = (batch[:, 0] + 0.5) * spacing
        rows = _search_together(bounds, points)
        spans, targets = arcs.spans[rows], np.empty(len(rows), np.int32)
        if len(arcs.aliases):
            for index in range(len(rows)):
                targets[index] = pick(arcs, spans[index, 0], spans[index, 1], mix(arc_key, batch[index, 0]))
        else:
            for index in range(len(rows)):
                targets[index] = arcs.neighbors[spans[index, 0] + int(bounds[rows[index]] - points[index])]
        for index in range(len(rows)):
            out[batch[index, 1], 0], out[batch[index, 1], 1] = rows[index], targets[index]


def running_weights(arcs: Arcs) -> Array:
    """The `bounds` of `sample_edges`."""
    return np.cumsum(arcs.strengths if len(arcs.strengths) else arcs.spans[:, 1], dtype=np.float64)


def has_weights(graph: StoredGraph, views: list[View]) -> bool:
    """Whether some arcs weigh more than others. Two relations that join the same nodes add up."""
    overlap = any(len({(way.src_type, way.dst_type) for way in view}) < len(view) for view in views)
    return overlap or any(csr.weights for view in views for way in view for csr in graph.shards_of(way))


def build_once(folder: Path, build: Callable[[], None]) -> None:
    """Of the processes that share a local folder, the first to come fills it, and the others wait."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            build()
            (folder / "done").touch()


def load_arcs(folder: Path, root: Location, graph: StoredGraph, views: list[View], weighted: bool) -> Arcs:
    """Map the arrays in `folder`. The first process to come builds them from the shards under `root`."""
    build_once(folder, lambda: _build(folder, root, graph, views, weighted))
    arrays = {}
    for name, (dtype, shape) in _LAYOUT.items():
        # Copy-on-write, so that full and empty arrays have the same Numba type.
        flat = np.memmap(folder / name, dtype, "c") if (folder / name).stat().st_size else np.empty(0, dtype)
        arrays[name] = np.asarray(flat).reshape(-1, *shape)
    return Arcs(**arrays)


def _build(folder: Path, root: Location, graph: StoredGraph, views: list[View], weighted: bool) -> None:
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / name).open("wb")) for name in _LAYOUT}
        num_slots = num_arcs = 0
        for view in views:
            # A metapath enters a view only on its source type. Other walks have one view, and any start.
            kind = graph.type_named(view[0].src_type)
            first, count = (kind.first_row, kind.count) if len(views) > 1 else (0, graph.num_nodes)
            spans, strengths = np.zeros((count, 2), np.int64), np.zeros(count * weighted)
            for pieces in pieces_by_shard(graph, view).values():
                rows, shard = read_shard(root, pieces, graph.num_shards, weighted)
                spans[rows - first] = shard.spans + np.array([num_arcs, 0])
                num_arcs += len(shard.neighbors)
                if weighted:
                    strengths[rows - first] = shard.strengths
                for name in ("neighbors", "shares", "aliases"):
                    files[name].write(getattr(shard, name).data)
            files["bases"].write(np.int64(num_slots - first).tobytes())
            files["spans"].write(spans.data)
            files["strengths"].write(strengths.data)
            num_slots += count


def pieces_by_shard(graph: StoredGraph, view: View) -> dict[int, list[Csr]]:
    """What each shard stores of the view's directions. A shard with nothing is left out."""
    by_shard: dict[int, list[Csr]] = {}
    for direction in view:
        for csr in graph.shards_of(direction):
            by_shard.setdefault(csr.first_row % graph.num_shards, []).append(csr)
    return by_shard


def read_shard(root: Location, pieces: list[Csr], num_shards: int, weighted: bool) -> tuple[Array, Arcs]:
    """The rows that have arcs in one shard's pieces, and arcs with a slot for each. Parallel arcs are merged."""
    empty = Arcs(**{name: np.empty((0, *shape), dtype) for name, (dtype, shape) in _LAYOUT.items()})
    if not pieces:
        return np.empty(0, np.int64), empty
    columns = zip(*(_read_csr(root, csr, num_shards) for csr in pieces), strict=True)
    src, dst, weights = (np.concatenate(column) for column in columns)
    if len(pieces) > 1:
        keys = pair_keys(src, dst)
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        src, dst, weights = src[order[starts]], dst[order[starts]], np.add.reduceat(weights[order], starts)
    starts = np.flatnonzero(np.diff(src, prepend=-1))
    degrees = np.diff(starts, append=len(src))
    arcs = empty._replace(spans=np.stack([starts, degrees], axis=1), neighbors=dst)
    if weighted:
        totals = np.add.reduceat(weights, starts)
        shares = (weights / totals.repeat(degrees)).astype(np.float32)
        arcs = arcs._replace(aliases=_alias_tables(starts, degrees, dst, weights), shares=shares, strengths=totals)
    return src[starts], arcs


def _read_csr(root: Location, csr: Csr, num_shards: int) -> tuple[Array, Array, Array]:
    src, dst = read_arcs(root, csr, num_shards)
    return src, dst, read_array(root, csr.weights) if csr.weights else np.ones(len(src))


@kernel
def _alias_tables(starts: Array, degrees: Array, neighbors: Array, weights: Array) -> Array:
    tables = np.empty((len(neighbors), 2), np.int32)
    for slot in range(len(starts)):
        span = slice(starts[slot], starts[slot] + degrees[slot])
        fill_alias(weights[span], neighbors[span], tables[span])
    return tables
