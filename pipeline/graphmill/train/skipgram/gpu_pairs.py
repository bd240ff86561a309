"""From walks to pairs in order of bucket, in torch operations on the walks' device.

Indices are 32 bits wide and die with the function that made them, to stay within `layout.BYTES_PER_PAIR`.
"""

import torch
from torch import Tensor

from graphmill.train.skipgram.backend import Routing


def make_pairs(walks: Tensor, reach: Tensor | None, routing: Routing) -> tuple[Tensor, Tensor]:
    """See `Backend.make_pairs`. Within a bucket the pairs keep the order of the walks."""
    rows = _pair_rows(walks, reach)
    if routing.num_buckets == 1:
        return rows, torch.tensor([len(rows)])
    # `bincount` would make the host wait for the device.
    buckets, order = _buckets(rows, routing).sort(stable=True)
    numbers = torch.arange(routing.num_buckets + 1, dtype=torch.int32, device=walks.device)
    counts = torch.searchsorted(buckets, numbers).diff()
    # Moving a pair as one 64-bit word is much faster than moving rows of two columns.
    words = rows.view(-1).view(torch.int64).index_select(0, order)
    return words.view(torch.int32).view(-1, 2).floor_divide_(routing.num_partitions), counts


def _spans(walks: Tensor, reach: Tensor | None) -> tuple[Tensor, Tensor]:
    """For each node of each walk, how many sources come before it, and how many it has in all."""
    is_node = walks >= 0
    steps = torch.arange(walks.shape[1], dtype=torch.int32, device=walks.device)
    if reach is None:
        before = (steps * is_node).view(-1)
        return before, before
    remaining = is_node.sum(1, keepdim=True, dtype=torch.int32) - 1 - steps
    before = torch.minimum(steps, reach)
    return before.view(-1), ((before + torch.minimum(remaining, reach)) * is_node).view(-1)


def _pair_rows(walks: Tensor, reach: Tensor | None) -> Tensor:
    before, sizes = _spans(walks, reach)
    targets = torch.repeat_interleave(sizes)  # the host waits here, to learn the number of pairs
    centres = sizes.cumsum(0, dtype=torch.int32).sub_(sizes).add_(before)
    gaps = torch.arange(len(targets), dtype=torch.int32, device=walks.device)
    gaps -= centres.index_select(0, targets)
    gaps += gaps >= 0  # a node is not its own source
    nodes = walks.reshape(-1)
    return torch.stack([nodes.index_select(0, gaps.add_(targets)), nodes.index_select(0, targets)], dim=1)


def _buckets(rows: Tensor, routing: Routing) -> Tensor:
    sources, targets, stride = rows[:, 0], rows[:, 1].contiguous(), routing.num_partitions
    blocks = (sources % stride).mul_(stride).add_(targets % stride)
    kinds = torch.bucketize(targets, routing.type_stops, right=True, out_int32=True)
    return kinds.add_(routing.first_buckets.view(-1).index_select(0, blocks))
