"""How fast PyTorch Geometric's Node2Vec trains on given walks.

The count favours it. Its batches are on the device before the clock starts, so only its loss, backward pass
and optimizer are timed. A pair is one positive with its negatives, as in graphmill.
"""

import time

import torch
from torch import Tensor
from torch_geometric.nn import Node2Vec

from graphmill.models.skipgram.base import WalkModel
from graphmill.runtime.arrays import Array

_NUM_BATCHES = 8  # taken in turn, so that one batch's rows do not stay in the cache


class _OnGivenWalks(Node2Vec):  # type: ignore[misc]
    """Node2Vec's own samples and loss. Its constructor is passed over: it asks for a compiled walker."""

    def __init__(self, num_nodes: int, model: WalkModel) -> None:
        torch.nn.Module.__init__(self)
        self.embedding = torch.nn.Embedding(num_nodes, model.dim, sparse=True)
        self.num_nodes, self.embedding_dim, self.EPS = num_nodes, model.dim, 1e-15
        self.walk_length, self.context_size = model.walk_length - 1, min(model.window + 1, model.walk_length)
        self.walks_per_node, self.num_negative_samples = 1, model.negatives

    def batch(self, walks: Tensor) -> tuple[Tensor, Tensor]:
        return walks.unfold(1, self.context_size, 1).flatten(0, 1), self.neg_sample(walks[:, 0])


def pairs_per_second(
    walks: Array, num_nodes: int, model: WalkModel, device: torch.device, batch_walks: int, seconds: float
) -> float:
    peer = _OnGivenWalks(num_nodes, model).to(device)
    optimizer = torch.optim.SparseAdam(list(peer.parameters()), lr=0.01)
    pieces = torch.from_numpy(walks[: _NUM_BATCHES * batch_walks]).long().split(batch_walks)
    batches = [[each.to(device) for each in peer.batch(piece)] for piece in pieces]

    def train_on_each() -> int:
        for positives, negatives in batches:
            optimizer.zero_grad()
            peer.loss(positives, negatives).backward()
            optimizer.step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return sum(positives[:, 1:].numel() for positives, _ in batches)

    train_on_each()  # the optimizer allocates its state in the first step
    began, num_pairs = time.perf_counter(), 0
    while not num_pairs or time.perf_counter() - began < seconds:
        num_pairs += train_on_each()
    return num_pairs / (time.perf_counter() - began)
