"""Cross-entropy of each query's answer against candidates that the whole batch shares."""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

_BLOCK_SCORES = 1 << 20  # stay in the cache
_GPU_BLOCK_SCORES = 1 << 25
_MIN_BLOCK_ROWS = 64


class Choices(NamedTuple):
    """Rows of the graph, with their vectors."""

    rows: Tensor
    vectors: Tensor


def softmax_loss(
    queries: Tensor,
    answers: Choices,
    candidates: Choices,
    offsets: Tensor | None = None,
    own_offsets: Tensor | float = 0,
) -> Tensor:
    """The summed loss. `offsets` are added to the candidates' logits, and `own_offsets` to the answers'.

    The candidates' rows are ascending and distinct. One that is a query's answer does not compete with it.
    """
    own = (queries * answers.vectors).sum(1) + own_offsets
    places = torch.searchsorted(candidates.rows, answers.rows.contiguous()).clamp_(max=len(candidates.rows) - 1)
    penalties = torch.where(candidates.rows[places] == answers.rows, -torch.inf, 0.0).to(queries.dtype)
    loss: Tensor = cast(Any, _BlockedSoftmax).apply(queries, own, candidates.vectors, offsets, places, penalties)
    return loss


class _BlockedSoftmax(torch.autograd.Function):
    """Takes the gradients while a block of scores is at hand, so that the whole matrix never exists."""

    @staticmethod
    def forward(
        context: Any,
        queries: Tensor,
        own: Tensor,
        candidates: Tensor,
        offsets: Tensor | None,
        places: Tensor,
        penalties: Tensor,
    ) -> Tensor:
        to_queries, to_own = torch.empty_like(queries), torch.empty_like(own)
        to_candidates, losses = torch.zeros_like(candidates), torch.empty_like(own)
        step = max(_MIN_BLOCK_ROWS, (_GPU_BLOCK_SCORES if queries.is_cuda else _BLOCK_SCORES) // len(candidates))
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            scores = torch.nn.functional.linear(queries[block], candidates, offsets)
            scores.scatter_add_(1, places[block, None], penalties[block, None])
            peaks = torch.maximum(scores.amax(1), own[block])
            odds, own_odds = scores.sub_(peaks[:, None]).exp_(), (own[block] - peaks).exp()
            totals = odds.sum(1) + own_odds
            losses[block], to_own[block] = totals.log() + peaks - own[block], own_odds / totals - 1
            to_queries[block] = odds @ candidates / totals[:, None]
            to_candidates.addmm_(odds.T, queries[block] / totals[:, None])
        context.save_for_backward(to_queries, to_own, to_candidates)
        return losses.sum()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(scale * each for each in context.saved_tensors), None, None, None
