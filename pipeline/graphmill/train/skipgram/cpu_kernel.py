"""The fused CPU kernel. `reference.py` states in torch what it computes.

A tile is eight pairs that share their negatives, so it is two small matrix products whose rows are loaded once
and whose sums stay in registers. That takes a kernel for each width and number of negatives. Threads share the
tables without locks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel
from graphmill.train.settings.skipgram import COLUMNS
from graphmill.train.skipgram.simd import Memory, Sum, Vector, loop, pack, register_lanes, splat, totals, zeros
from graphmill.walks.sampling import below, keeps, mix

TILE = 8
_LOSS_TILES = 64  # about how many a call takes the loss of; a logarithm costs more than the rest of a pair
# What fits the registers at once.
_LINES_TOGETHER = 3
_NEGATIVES_TOGETHER = 5


def _centered_sigmoid(score: Vector) -> Vector:
    """sigmoid(score) - 1/2, within 1e-4: Lambert's continued fraction for tanh, cut after seven terms."""
    half = (score * 0.5).clamp(4.97)
    square = half * half
    above = (((square + 378) * square + 17325) * square + 135135) * half
    return above / (((square * 56 + 6300) * square + 124740) * square + 270270)


def _groups(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


@dataclass(frozen=True)
class _Tile:
    """The rows of one tile: its sources x, its targets y, and the negatives that they share.

    Its scores are lines of eight: line 0 for the pairs themselves, and line 1 + k for negative k. Each line has two of
    steps, one at the sources' rates and one at the other rows'.
    """

    xs: list[Memory]
    ys: list[Memory]
    negatives: list[Memory]
    x_rates: Vector
    rates: list[Vector]  # for each line, those of the rows that the sources meet there
    rate_cells: list[Memory]
    counts: list[Any]  # for each line, a mask: not past the last pair, and no pair against its own target
    width: int


def _locate(builder: Any, arrays: Sequence[Any], tile: Any, width: int, num_negatives: int) -> _Tile:
    sources, targets, x_rates, y_rates, pairs, negatives = (Memory(builder, array.data) for array in arrays[:6])
    index = tile.type
    num_pairs, first = builder.extract_value(arrays[4].shape, 0), builder.mul(tile, index(TILE))
    places = [builder.add(first, index(pair)) for pair in range(TILE)]
    own = [pairs.row(builder.select(builder.icmp_signed("<", place, num_pairs), place, first), 2) for place in places]
    y_numbers = [pair.at(1).scalar() for pair in own]
    numbers = [negatives.row(tile, num_negatives).at(k).scalar() for k in range(num_negatives)]
    lanes, left = pack(builder, [index(pair) for pair in range(TILE)]), builder.sub(num_pairs, first)
    is_live = builder.icmp_signed("<", lanes, splat(builder, left, TILE))
    differs = [builder.icmp_signed("!=", pack(builder, y_numbers), splat(builder, each, TILE)) for each in numbers]

    def gather(rates: Memory, rows: list[Any]) -> Vector:
        return Vector(builder, pack(builder, [rates.row(row, 1).scalar() for row in rows]))

    return _Tile(
        xs=[sources.row(pair.scalar(), width) for pair in own],
        ys=[targets.row(number, width) for number in y_numbers],
        negatives=[targets.row(number, width) for number in numbers],
        x_rates=gather(x_rates, [pair.scalar() for pair in own]),
        rates=[gather(y_rates, y_numbers), *(y_rates.row(number, 1).broadcast(TILE) for number in numbers)],
        rate_cells=[
            *(x_rates.row(pair.scalar(), 1) for pair in own),
            *(y_rates.row(n, 1) for n in y_numbers + numbers),
        ],
        counts=[is_live, *(builder.and_(is_live, each) for each in differs)],
        width=width,
    )


def _emit_scores(builder: Any, tile: _Tile, upcoming: _Tile, lines: range, lanes: int) -> list[Vector]:
    """The dot products of some lines. Meanwhile the next tile's negatives are fetched into the cache."""
    sums: dict[tuple[int, int], Sum] = {}
    for pairs in _groups(TILE, lanes // 2):
        sums |= {key: Sum(zeros(builder, lanes)) for key in product(pairs, lines)}
        with loop(builder, range(0, tile.width, lanes)) as column:
            for line in (line for line in lines if line and not pairs.start):
                upcoming.negatives[line - 1].at(column).prefetch()
            for pair, line in product(pairs, lines):
                other = tile.negatives[line - 1] if line else tile.ys[pair]
                sums[pair, line].add(tile.xs[pair].at(column).load(lanes) * other.at(column).load(lanes))
    return [totals([sums[pair, line].total for pair in range(TILE)]) for line in lines]


def _emit_update(builder: Any, tile: _Tile, steps: Memory, column: Any, lanes: int) -> None:
    """Move some columns of the tile's rows, each by the gradient at the values from which the scores were taken.

    A walk that bounces between a hub and a leaf repeats a pair within a tile. If the repeat saw the leaf already moved
    towards the hub, the hub would gain a share of itself each time, with no new score to stop it, and blow up.
    """

    def load(row: Memory) -> Vector:
        return row.at(column).load(lanes)

    def move(row: Memory, change: Vector) -> None:
        row.at(column).store(change + load(row))

    def x_step(line: int, pair: int) -> Vector:
        return steps.at(2 * line * TILE + pair).broadcast(lanes)

    def step(line: int, pair: int) -> Vector:
        return steps.at((2 * line + 1) * TILE + pair).broadcast(lanes)

    pulls = [x_step(0, pair) * load(y) for pair, y in enumerate(tile.ys)]
    for k, negative in enumerate(map(load, tile.negatives)):
        pulls = [x_step(1 + k, pair) * negative + pull for pair, pull in enumerate(pulls)]
    for pair, (x, y) in enumerate(zip(tile.xs, tile.ys, strict=True)):
        move(y, step(0, pair) * load(x))
    for ks in _groups(len(tile.negatives), _NEGATIVES_TOGETHER):
        pushes = [zeros(builder, lanes)] * len(ks)
        for pair, source in enumerate(map(load, tile.xs)):
            pushes = [step(1 + k, pair) * source + push for k, push in zip(ks, pushes, strict=True)]
        for k, push in zip(ks, pushes, strict=True):
            move(tile.negatives[k], push)
    for x, pull in zip(tile.xs, pulls, strict=True):
        move(x, pull)


def _emit_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    arrays = [context.make_array(signature.args[index])(context, builder, arguments[index]) for index in range(8)]
    scores, steps = (Memory(builder, array.data) for array in arrays[6:])
    width, num_negatives = (each.literal_value for each in signature.args[11:])
    tile, upcoming = (_locate(builder, arrays, number, width, num_negatives) for number in arguments[8:10])
    descent, lanes = Vector(builder, splat(builder, builder.fneg(arguments[10]), TILE)), register_lanes(context)
    for lines in _groups(1 + num_negatives, _LINES_TOGETHER):
        for line, score in zip(lines, _emit_scores(builder, tile, upcoming, lines, lanes), strict=True):
            scores.at(line * TILE).store(score)
            error = _centered_sigmoid(score) + (0.5 if line else -0.5)
            for side, rates in enumerate((tile.x_rates, tile.rates[line])):
                steps.at((2 * line + side) * TILE).store((error * descent).where(tile.counts[line]) * rates)
    for cell in upcoming.rate_cells:
        cell.prefetch(to_write=False)
    # A CPU with registers of sixteen lanes also has twice as many, and takes two for each row.
    stride = lanes * lanes // 8
    whole = width - width % stride
    spans = [columns for columns in (range(0, whole, stride), range(whole, width, lanes)) if columns]
    for columns in spans:
        with loop(builder, columns) as column:
            for row, offset in product(upcoming.xs + upcoming.ys, range(0, columns.step, COLUMNS)):
                row.at(column).at(offset).prefetch()
            _emit_update(builder, tile, steps, column, columns.step)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _train_tile(
    typing_context: Any,
    sources: Any,
    targets: Any,
    x_rates: Any,
    y_rates: Any,
    pairs: Any,
    negatives: Any,
    scores: Any,
    steps: Any,
    tile: Any,
    upcoming: Any,
    rate: Any,
    width: Any,
    num_negatives: Any,
) -> Any:
    arrays = (sources, targets, x_rates, y_rates, pairs, negatives, scores, steps)
    if any(array.layout != "C" or array.dtype.bitwidth != 32 for array in arrays):
        return None
    return types.void(*arrays, types.int64, types.int64, types.float32, width, num_negatives), _emit_tile


@cache
def _kernel_for(width: int, num_negatives: int) -> Callable[..., tuple[float, int]]:
    def train(
        sources: Array, targets: Array, x_rates: Array, y_rates: Array, pairs: Array, negatives: Array, rate: float
    ) -> tuple[float, int]:
        scores = np.empty((1 + num_negatives, TILE), np.float32)
        steps = np.empty((1 + num_negatives, 2, TILE), np.float32)
        loss, num_scored, stride = 0.0, 0, max(16, len(negatives) // _LOSS_TILES)
        for tile in range(len(negatives)):
            upcoming = min(tile + 1, len(negatives) - 1)
            _train_tile(
                sources,
                targets,
                x_rates,
                y_rates,
                pairs,
                negatives,
                scores,
                steps,
                tile,
                upcoming,
                rate,
                width,
                num_negatives,
            )
            if tile % stride == 0:
                for lane in range(min(TILE, len(pairs) - tile * TILE)):
                    num_scored += 1
                    loss += np.logaddexp(0.0, -scores[0, lane])
                    for k in range(num_negatives):
                        if negatives[tile, k] != pairs[tile * TILE + lane, 1]:
                            loss += np.logaddexp(0.0, scores[1 + k, lane])
        return loss, num_scored

    # Numba names its cache files after this. Jobs that compiled two shapes at once could mix them up under one name.
    train.__qualname__ = f"train_{width}_{num_negatives}"
    return kernel(train)


def train_pairs(
    tables: Sequence[Array], factors: Sequence[Array], pairs: Array, negatives: Array, rate: float
) -> tuple[float, int]:
    """Take one SGD step for each tile of `pairs`, against its row of `negatives`.

    `tables` are the sources and the targets, whose width is a multiple of COLUMNS. A row moves at `rate` times its
    entry in `factors`. Returns the summed loss of a sample of the pairs, and their number.
    """
    return _kernel_for(tables[0].shape[1], negatives.shape[1])(*tables, *factors, pairs, negatives, rate)


@kernel
def draw_negatives(aliases: Array, first_row: int, key: int, out: Array) -> None:
    """Fill `out` from an alias table whose slot i stands for the row `first_row + i`."""
    flat = out.reshape(-1)
    choices = np.empty(2, np.int32)  # An `if` here compiles to a branch, which the CPU cannot predict.
    for index in range(len(flat)):
        bits = mix(key, index)
        slot = below(bits, len(aliases))
        choices[0], choices[1] = aliases[slot, 1], first_row + slot
        flat[index] = choices[np.uint8(keeps(bits, aliases[slot, 0]))]
