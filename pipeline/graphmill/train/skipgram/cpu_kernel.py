"""The fused CPU kernel. `reference.py` states in torch what it computes.

A tile is eight pairs that share their negatives, so it is two small matrix products whose rows are loaded once
and whose sums stay in registers. Threads share the tables without locks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from graphmill.sampling import Array, below, keeps, kernel, mix
from graphmill.train.skipgram.layout import COLUMNS
from graphmill.train.skipgram.simd import LANES, Memory, Vector, loop, pack, register, splat, totals

TILE = LANES
_LOSS_TILES = 64  # about how many a call takes the loss of; a logarithm costs more than the rest of a pair


def _centered_sigmoid(score: Vector) -> Vector:
    """sigmoid(score) - 1/2, within 1e-4: Lambert's continued fraction for tanh, cut after seven terms."""
    half = (score * 0.5).clamp(4.97)
    square = half * half
    above = (((square + 378) * square + 17325) * square + 135135) * half
    return above / (((square * 56 + 6300) * square + 124740) * square + 270270)


def _dots(
    builder: Any, lefts: Sequence[Memory], rights: Sequence[Memory], width: Any, upcoming: Sequence[Memory]
) -> Vector:
    """Each left row's product with its right row. Meanwhile the `upcoming` rows are fetched into the cache."""
    sums = [register(builder) for _ in lefts]
    with loop(builder, width, LANES) as column:
        for row in upcoming:
            row.at(column).prefetch()
        for total, left, right in zip(sums, lefts, rights, strict=True):
            total.store(left.at(column).load() * right.at(column).load() + total.load())
    return totals([total.load() for total in sums])


@dataclass(frozen=True)
class _Tile:
    """The rows of one tile: its sources x, its targets y, and the negatives that they share."""

    xs: list[Memory]
    ys: list[Memory]
    y_numbers: Any
    is_live: Any  # which lanes hold a pair; the last tile may not be full
    negative_numbers: Memory
    num_negatives: Any
    targets: Memory
    width: Any

    def negative(self, k: Any) -> Memory:
        return self.targets.row(self.negative_numbers.at(k).scalar(), self.width)


def _locate(builder: Any, arrays: Sequence[Any], tile: Any) -> _Tile:
    sources, targets, pairs, negatives = (Memory(builder, array.data) for array in arrays[:4])
    width, num_negatives = (builder.extract_value(array.shape, 1) for array in (arrays[0], arrays[3]))
    num_pairs, first = builder.extract_value(arrays[2].shape, 0), builder.mul(tile, tile.type(TILE))
    places = [builder.add(first, tile.type(lane)) for lane in range(TILE)]
    is_live = [builder.icmp_signed("<", place, num_pairs) for place in places]
    own = [
        pairs.at(builder.shl(builder.select(*both, first), tile.type(1))) for both in zip(is_live, places, strict=True)
    ]
    y_numbers = [pair.at(1).scalar() for pair in own]
    return _Tile(
        xs=[sources.row(pair.scalar(), width) for pair in own],
        ys=[targets.row(number, width) for number in y_numbers],
        y_numbers=pack(builder, y_numbers),
        is_live=pack(builder, is_live),
        negative_numbers=negatives.at(builder.mul(tile, num_negatives)),
        num_negatives=num_negatives,
        targets=targets,
        width=width,
    )


def _line(array: Memory, k: Any) -> Memory:
    """Line 0 of the scores and of the steps is for the pairs themselves, and line 1 + k for negative k."""
    return array.at(array.builder.mul(k, k.type(TILE))).at(TILE)


def _emit_steps(builder: Any, tile: _Tile, upcoming: _Tile, scores: Memory, steps: Memory, rate: Any) -> None:
    """Score every pair and negative, and work out how far each score pulls its two rows."""
    descent = Vector(builder, splat(builder, builder.fneg(rate))).where(tile.is_live)
    score = _dots(builder, tile.xs, tile.ys, tile.width, [])
    scores.store(score)
    steps.store((_centered_sigmoid(score) + -0.5) * descent)
    with loop(builder, tile.num_negatives) as k:
        score = _dots(builder, tile.xs, [tile.negative(k)] * TILE, tile.width, [upcoming.negative(k)])
        differs = builder.icmp_signed("!=", tile.y_numbers, splat(builder, tile.negative_numbers.at(k).scalar()))
        _line(scores, k).store(score)
        _line(steps, k).store(((_centered_sigmoid(score) + 0.5) * descent).where(differs))


def _emit_update(builder: Any, tile: _Tile, steps: Memory, lanes: range, column: Any) -> None:
    """Update one cache line of the rows of four pairs, and of the negatives. That fills AVX2's registers."""

    def load(row: Memory) -> list[Vector]:
        return [row.at(column).at(offset).load() for offset in range(0, COLUMNS, LANES)]

    def store(row: Memory, vectors: list[Vector]) -> None:
        for offset, vector in zip(range(0, COLUMNS, LANES), vectors, strict=True):
            row.at(column).at(offset).store(vector)

    def add_scaled(sums: list[Vector], step: Memory, vectors: list[Vector]) -> list[Vector]:
        scale = step.broadcast()
        return [scale * vector + total for vector, total in zip(vectors, sums, strict=True)]

    changes = {lane: [register(builder, steps.at(lane).broadcast() * y) for y in load(tile.ys[lane])] for lane in lanes}
    with loop(builder, tile.num_negatives) as k:
        negative = load(tile.negative(k))
        for lane, registers in changes.items():
            sums = add_scaled([each.load() for each in registers], _line(steps, k).at(lane), negative)
            for each, total in zip(registers, sums, strict=True):
                each.store(total)
    # A row can appear in a tile more than once, so each is read just before it is written.
    xs = {}
    for lane, registers in changes.items():
        xs[lane] = load(tile.xs[lane])
        store(tile.xs[lane], [x + change.load() for x, change in zip(xs[lane], registers, strict=True)])
        store(tile.ys[lane], add_scaled(load(tile.ys[lane]), steps.at(lane), xs[lane]))
    with loop(builder, tile.num_negatives) as k:
        negative = load(tile.negative(k))
        for lane, x in xs.items():
            negative = add_scaled(negative, _line(steps, k).at(lane), x)
        store(tile.negative(k), negative)


def _emit_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    arrays = [context.make_array(signature.args[index])(context, builder, arguments[index]) for index in range(6)]
    scores, steps = (Memory(builder, array.data) for array in arrays[4:])
    tile, upcoming = _locate(builder, arrays, arguments[6]), _locate(builder, arrays, arguments[7])
    _emit_steps(builder, tile, upcoming, scores, steps, arguments[8])
    with loop(builder, tile.width, COLUMNS) as column:
        for row in upcoming.xs + upcoming.ys:
            row.at(column).prefetch()
        for lanes in (range(TILE // 2), range(TILE // 2, TILE)):
            _emit_update(builder, tile, steps, lanes, column)


@intrinsic  # type: ignore[untyped-decorator]
def _train_tile(
    typing_context: Any,
    sources: Any,
    targets: Any,
    pairs: Any,
    negatives: Any,
    scores: Any,
    steps: Any,
    tile: Any,
    upcoming: Any,
    rate: Any,
) -> Any:
    arrays = (sources, targets, pairs, negatives, scores, steps)
    if any(array.layout != "C" or array.dtype.bitwidth != 32 for array in arrays):
        return None
    return types.void(*arrays, types.int64, types.int64, types.float32), _emit_tile


@kernel
def train_pairs(sources: Array, targets: Array, pairs: Array, negatives: Array, rate: float) -> tuple[float, int]:
    """Take one SGD step for each tile of `pairs`, against its row of `negatives`.

    The tables' width is a multiple of COLUMNS. Returns the summed loss of a sample of the pairs, and their number.
    """
    scores = np.empty((1 + negatives.shape[1], TILE), np.float32)
    steps = np.empty_like(scores)
    loss, num_scored, stride = 0.0, 0, max(16, len(negatives) // _LOSS_TILES)
    for tile in range(len(negatives)):
        _train_tile(sources, targets, pairs, negatives, scores, steps, tile, min(tile + 1, len(negatives) - 1), rate)
        if tile % stride == 0:
            for lane in range(min(TILE, len(pairs) - tile * TILE)):
                num_scored += 1
                loss += np.logaddexp(0.0, -scores[0, lane])
                for k in range(negatives.shape[1]):
                    if negatives[tile, k] != pairs[tile * TILE + lane, 1]:
                        loss += np.logaddexp(0.0, scores[1 + k, lane])
    return loss, num_scored


@kernel
def draw_negatives(aliases: Array, first_row: int, key: int, out: Array) -> None:
    """Fill `out` from an alias table whose slot i stands for the row `first_row + i`."""
    flat = out.reshape(-1)
    for index in range(len(flat)):
        bits = mix(key, index)
        slot = below(bits, len(aliases))
        other = aliases[slot, 1]
        flat[index] = first_row + slot if keeps(bits, aliases[slot, 0]) else other
