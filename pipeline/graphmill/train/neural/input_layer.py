"""What a network is given of a node: a learnt vector for its ID, plus one for each of its features."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphmill.dataset.features import Features
from graphmill.runtime.arrays import Array
from graphmill.train.distributed.group import Group
from graphmill.train.neural.table import ShardedTable, Table


def dropout(values: Tensor, share: float) -> Tensor:
    """In training only. On a CPU this is several times as fast as torch's, which draws a double for each value."""
    if not (share and torch.is_grad_enabled()):
        return values
    return values * torch.rand_like(values).ge_(share).div_(1 - share)


class InputLayer:
    def __init__(
        self,
        num_nodes: int,
        width: int,
        features: Features | None,
        group: Group,
        sharded: bool = False,
        features_replace_ids: bool = False,
        adagrad_from: float | None = None,
    ) -> None:
        self.features, self.device = features, group.device
        self.ids = (ShardedTable if sharded else Table)(num_nodes, width, group, adagrad_from=adagrad_from)
        self.tables = {"input": self.ids}
        self._with_id = None
        if features:
            self.tables["tokens"] = Table(len(features.tokens), width, group, adagrad_from=adagrad_from)
            self._with_id = self.tensor(~features.present) if features_replace_ids else None

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def __call__(self, rows: Array | None, feature_dropout: float = 0) -> Tensor:
        """The vectors of some distinct rows, or of all."""
        places = None if rows is None else self.tensor(rows)
        vectors = self.ids.take(places)
        if not self.features:
            return vectors
        if self._with_id is not None:
            vectors = vectors * self._with_id[slice(None) if places is None else places, None]
        matrix = self.features.matrix if rows is None else self.features.matrix[rows]
        tokens, columns = distinct(matrix.indices, matrix.shape[1])
        return vectors + functional.embedding_bag(
            self.tensor(columns),
            self.tables["tokens"].take(self.tensor(tokens)),
            self.tensor(matrix.indptr[:-1].astype(np.int64)),
            mode="sum",
            per_sample_weights=dropout(self.tensor(matrix.data), feature_dropout),
        )


def distinct(values: Array, bound: int) -> tuple[Array, Array]:
    """The sorted distinct values, and the place of each value among them. A small range needs no sorting."""
    if bound > 16 * len(values):
        found, places = np.unique(values, return_inverse=True)
        return found.astype(np.int64), places
    present = np.zeros(bound, bool)
    present[values] = True
    return np.flatnonzero(present), present.cumsum()[values] - 1
