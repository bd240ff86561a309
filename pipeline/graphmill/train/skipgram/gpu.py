"""The GPU backend: Triton kernels, launched without waiting. Triton's interpreter runs it on CPU tensors too.

Thousands of pairs are in flight at once, and none sees the others' updates. Two limits keep that stable: a
small block gets few programs, and a row that many of those pairs share gets a lower rate.
"""

import math

import torch
from torch import Tensor

from graphmill.errors import InputError
from graphmill.train.skipgram import gpu_pairs
from graphmill.train.skipgram.backend import Negatives, Rates, Routing
from graphmill.train.skipgram.cpu_kernel import TILE

try:
    from graphmill.train.skipgram import gpu_kernel
except ModuleNotFoundError as error:
    raise InputError(
        f"Training on a GPU needs Triton, and {error.name} is not installed.\n"
        "Install torch's CUDA build for Linux, which brings it, or set train: {device: cpu}."
    ) from error

_MIN_STEPS = 64  # for each program, so that a row at a lowered rate still has the turns to converge
MAX_RATE_IN_FLIGHT = 0.5  # a row's rate, times the updates that it expects to have in flight
_MAX_SAMPLES = 1 << 18  # enough to find the rows that have a thousandth of the updates


def count_programs(num_pairs: int, max_programs: int) -> int:
    return max(1, min(max_programs, num_pairs // (_MIN_STEPS * gpu_kernel.STEP_PAIRS)))


def row_rates(wanted: Tensor, roles: list[Tensor], in_flight: int) -> Tensor:
    """Each row's rate, up to the `wanted` one, where `in_flight` updates at a time go to rows like each role's.

    All of a row's updates are scaled alike, so it settles where it would have at the full rate.
    """
    expected = torch.zeros_like(wanted)
    for rows in roles:
        sample = rows[:: len(rows) // _MAX_SAMPLES + 1]
        expected.index_add_(0, sample, expected.new_full(sample.shape, in_flight / len(sample)))
    return expected.reciprocal_().mul_(MAX_RATE_IN_FLIGHT).clamp_(max=wanted)


def draw_negatives(negatives: Negatives, num_tiles: int) -> Tensor:
    aliases, first_row, count, key = negatives
    drawn = aliases.new_empty((num_tiles, count))
    grid = (math.ceil(drawn.numel() / gpu_kernel.DRAWS_PER_PROGRAM),)
    gpu_kernel.draw_negatives[grid](aliases, len(aliases), first_row, key, drawn, drawn.numel())
    return drawn


class GpuBackend:
    def __init__(self, device: torch.device) -> None:
        on_card = device.type == "cuda"
        multiprocessors = torch.cuda.get_device_properties(device).multi_processor_count if on_card else 1
        self._max_programs = multiprocessors * gpu_kernel.PROGRAMS_PER_MULTIPROCESSOR
        self._loss, self._num_scored = torch.zeros(1, dtype=torch.float64, device=device), 0

    def make_pairs(self, walks: Tensor, reach: Tensor | None, routing: Routing) -> tuple[Tensor, Tensor]:
        return gpu_pairs.make_pairs(walks, reach, routing)

    def train(self, sources: Tensor, targets: Tensor, pairs: Tensor, negatives: Negatives, rates: Rates) -> None:
        if not len(pairs):
            return
        drawn = draw_negatives(negatives, math.ceil(len(pairs) / TILE))
        num_programs = count_programs(len(pairs), self._max_programs)
        in_flight = min(num_programs * gpu_kernel.STEP_PAIRS, len(pairs))
        # A pair's negatives together push about as hard as its target pulls, so one stands for them all.
        as_source, as_target = [pairs[:, 0]], [pairs[:, 1], drawn[:, 0]]
        if sources.data_ptr() == targets.data_ptr():
            by_row = [row_rates(rates.rate * rates.source_factors, as_source + as_target, in_flight)] * 2
        else:
            by_row = [
                row_rates(rates.rate * rates.source_factors, as_source, in_flight),
                row_rates(rates.rate * rates.target_factors, as_target, in_flight),
            ]
        shapes = gpu_kernel.shapes_for(sources.shape[1], negatives.per_tile)
        gpu_kernel.train_pairs[(num_programs,)](
            sources,
            targets,
            *by_row,
            pairs,
            drawn,
            self._loss,
            len(pairs),
            **shapes,
            **gpu_kernel.LAUNCH_OPTIONS,
        )
        self._num_scored += len(pairs)

    def take_loss(self) -> tuple[float, float]:
        result = self._loss.item(), self._num_scored
        self._loss.zero_()
        self._num_scored = 0
        return result
