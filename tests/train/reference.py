"""One step of skip-gram with negative sampling, in plain torch. The fused kernels are tested against it."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from graphmill.train.skipgram.backend import Rates


def train_tile(sources: Tensor, targets: Tensor, pairs: Tensor, negatives: Tensor, rates: Rates) -> Tensor:
    """Update the tables in place for `pairs` [T, 2] that share `negatives` [K], and return the summed loss.

    `sources` and `targets` may be the same table. A negative that is a pair's own target is left out for that pair.
    """
    src, dst = pairs.long().unbind(1)
    negatives = negatives.long()
    x, y, n = (rows.requires_grad_() for rows in (sources[src], targets[dst], targets[negatives]))
    loss = softplus(-(x * y).sum(1)).sum() + (softplus(x @ n.T) * (dst[:, None] != negatives)).sum()
    gradients = torch.autograd.grad(loss, (x, y, n))
    sides = (sources, rates.source_factors), *[(targets, rates.target_factors)] * 2
    for (table, factors), rows, gradient in zip(sides, (src, dst, negatives), gradients, strict=True):
        table.index_add_(0, rows, gradient * factors[rows, None], alpha=-rates.rate)
    return loss.detach()
