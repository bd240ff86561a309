"""The fused GPU kernel. `reference.py` states in torch what it computes for one tile.

A program is to this kernel what a thread is to the CPU's: it goes through its own stretch of the pairs in
order, so the many pairs of one walk do not all start from the same stale rows. Each step takes two tiles,
which fill the sixteen rows of a matrix instruction.

Shapes: P pairs in a step, S slots for their negatives, C columns at a time.
"""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl

from graphmill.train.skipgram.cpu_kernel import TILE
from graphmill.walks.sampling import ALIAS_SCALE

STEP_PAIRS = 2 * TILE
# The register cap is the one at which this many programs of four warps share a multiprocessor's 65,536.
PROGRAMS_PER_MULTIPROCESSOR = 3
LAUNCH_OPTIONS = {"num_warps": 4, "maxnreg": 168}
DRAWS_PER_PROGRAM = 1024

_MAX_COLUMNS = 128
_MAX_NEGATIVE_CELLS = 2048  # S x C; more would spill registers

# A kernel can read only the globals that are marked as constant.
_TILE, _P = tl.constexpr(TILE), tl.constexpr(STEP_PAIRS)
_DRAWS, _ALIAS_SCALE = tl.constexpr(DRAWS_PER_PROGRAM), tl.constexpr(ALIAS_SCALE)


def shapes_for(width: int, num_negatives: int) -> dict[str, int]:
    """The compile-time arguments of `train_pairs`. Each side of a `tl.dot` is a power of two, from 16."""
    slots = max(16, triton.next_power_of_2(STEP_PAIRS // TILE * num_negatives))
    columns = min(max(16, triton.next_power_of_2(width)), _MAX_COLUMNS, _MAX_NEGATIVE_CELLS // slots)
    return {"WIDTH": width, "NEGATIVES": num_negatives, "S": slots, "C": columns}


# Left alone, Triton compiles again for an integer that is 1 or a multiple of 16, and for an unaligned slice.
@triton.jit(
    do_not_specialize=["num_aliases", "first_row", "key", "num_draws"],
    do_not_specialize_on_alignment=["aliases"],
)
def draw_negatives(
    aliases: tl.tensor,
    num_aliases: tl.int32,
    first_row: tl.int32,
    key: tl.int64,
    out: tl.tensor,
    num_draws: tl.int64,
) -> None:
    """Fill `out` with the rows that `cpu_kernel.draw_negatives` gives for the same key."""
    draws = tl.program_id(0).to(tl.int64) * _DRAWS + tl.arange(0, _DRAWS)
    bits = key.to(tl.uint64) + (draws + 1).to(tl.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    bits ^= bits >> 31
    slots = ((bits >> 32) * num_aliases.to(tl.uint64) >> 32).to(tl.int64)
    keeps = (bits.to(tl.int32) & _ALIAS_SCALE) < tl.load(aliases + 2 * slots)
    rows = tl.where(keeps, first_row + slots.to(tl.int32), tl.load(aliases + 2 * slots + 1))
    tl.store(out + draws, rows, draws < num_draws)


@triton.jit
def _read(table: tl.tensor, rows: tl.tensor, wanted: tl.tensor, columns: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    cells = table + rows.to(tl.int64)[:, None] * WIDTH + columns
    # Atomic adds happen in the L2 cache. In L1, a hub's row would stay as it was first read.
    return tl.load(cells, wanted[:, None] & (columns < WIDTH), other=0.0, cache_modifier=".cg")


@triton.jit
def _add(
    table: tl.tensor,
    rows: tl.tensor,
    wanted: tl.tensor,
    columns: tl.tensor,
    WIDTH: tl.constexpr,
    change: tl.tensor,
) -> None:
    cells = table + rows.to(tl.int64)[:, None] * WIDTH + columns
    tl.atomic_add(cells, change, wanted[:, None] & (columns < WIDTH), sem="relaxed")


@triton.jit
def _repeats(rows: tl.tensor, is_pair: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return which pairs have the same row [P, P], and which are the first to have theirs [P]."""
    lanes = tl.arange(0, _P)
    same = rows[:, None] == rows[None, :]
    return same.to(tl.float32), is_pair & (tl.min(tl.where(same, lanes[None, :], _P), axis=1) == lanes)


@triton.jit
def _softplus(score: tl.tensor) -> tl.tensor:
    return tl.maximum(score, 0.0) + tl.log(1 + tl.exp(-tl.abs(score)))


@triton.jit(do_not_specialize=["num_pairs"], do_not_specialize_on_alignment=["pairs"])
def train_pairs(
    sources: tl.tensor,
    targets: tl.tensor,
    source_rates: tl.tensor,
    target_rates: tl.tensor,
    pairs: tl.tensor,
    negatives: tl.tensor,
    loss: tl.tensor,
    num_pairs: tl.int64,
    WIDTH: tl.constexpr,
    NEGATIVES: tl.constexpr,
    S: tl.constexpr,
    C: tl.constexpr,
) -> None:
    """Take one SGD step for each two tiles of `pairs`, at each row's own rate, and add to `loss`."""
    lanes, slots, columns = tl.arange(0, _P), tl.arange(0, S), tl.arange(0, C)[None, :]
    stretch = tl.cdiv(num_pairs.to(tl.int64), tl.num_programs(0) * _P) * _P
    start = tl.program_id(0) * stretch
    stop = tl.minimum(start + stretch, num_pairs)
    pair_losses, negative_losses = tl.zeros((_P,), tl.float32), tl.zeros((_P, S), tl.float32)
    while start < stop:
        is_pair = start + lanes < stop
        is_negative = slots // NEGATIVES * _TILE < tl.minimum(stop - start, _P)
        x_rows = tl.load(pairs + 2 * (start + lanes), is_pair, other=0)
        y_rows = tl.load(pairs + 2 * (start + lanes) + 1, is_pair, other=0)
        n_rows = tl.load(negatives + start // _TILE * NEGATIVES + slots, is_negative, other=0)
        x_rates = tl.load(source_rates + x_rows)[:, None]
        y_rates = tl.load(target_rates + y_rows)[:, None]
        n_rates = tl.load(target_rates + n_rows)[:, None]

        scores, negative_scores = tl.zeros((_P,), tl.float32), tl.zeros((_P, S), tl.float32)
        x, y, n = tl.zeros((_P, C), tl.float32), tl.zeros((_P, C), tl.float32), tl.zeros((S, C), tl.float32)
        for first in tl.range(0, WIDTH, C, num_stages=1):
            x = _read(sources, x_rows, is_pair, first + columns, WIDTH)
            y = _read(targets, y_rows, is_pair, first + columns, WIDTH)
            n = _read(targets, n_rows, is_negative, first + columns, WIDTH)
            scores += tl.sum(x * y, axis=1)
            negative_scores = tl.dot(x, tl.trans(n), negative_scores)

        own_tile = (lanes // _TILE)[:, None] == (slots // NEGATIVES)[None, :]
        counts = own_tile & is_pair[:, None] & (y_rows[:, None] != n_rows[None, :])
        pair_losses += tl.where(is_pair, _softplus(-scores), 0.0)
        negative_losses += tl.where(counts, _softplus(negative_scores), 0.0)
        pulls = tl.where(is_pair, tl.sigmoid(-scores), 0.0)[None, :]
        pushes = tl.where(counts, -tl.sigmoid(negative_scores), 0.0)

        # A step's two tiles mostly share their targets, and hubs repeat. Summing the changes first saves atomic adds.
        same_x, first_x = _repeats(x_rows, is_pair)
        same_y, first_y = _repeats(y_rows, is_pair)
        x_pulls, x_pushes = same_x * pulls * x_rates, tl.dot(same_x, pushes) * x_rates
        y_pulls, n_pushes = same_y * pulls * y_rates, tl.trans(pushes) * n_rates
        for first in tl.range(0, WIDTH, C, num_stages=1):
            if WIDTH > C:  # otherwise the whole rows are still in registers
                x = _read(sources, x_rows, is_pair, first + columns, WIDTH)
                y = _read(targets, y_rows, is_pair, first + columns, WIDTH)
                n = _read(targets, n_rows, is_negative, first + columns, WIDTH)
            tl.debug_barrier()  # every warp has read the rows before any changes them
            _add(sources, x_rows, first_x, first + columns, WIDTH, tl.dot(x_pushes, n, tl.dot(x_pulls, y)))
            _add(targets, y_rows, first_y, first + columns, WIDTH, tl.dot(y_pulls, x))
            _add(targets, n_rows, is_negative, first + columns, WIDTH, tl.dot(n_pushes, x))
        tl.debug_barrier()  # and the next step reads what this one wrote
        start += _P
    tl.atomic_add(loss, (tl.sum(pair_losses) + tl.sum(negative_losses)).to(tl.float64), sem="relaxed")
