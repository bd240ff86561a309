"""SR-GNN's batches and loss. It holds one part of the examples at a time, however many there are."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from graphmill.dataset.features import Features
from graphmill.models.neural.session_encoder import NISER_SCALE, Encoder, weight_shapes
from graphmill.models.neural.session_graphs import SessionGraphs, session_graphs
from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import Status
from graphmill.store.parts import overlapping, read_array
from graphmill.train.distributed.group import Group
from graphmill.train.job import SessionJob
from graphmill.train.neural.input_layer import InputLayer, distinct, dropout
from graphmill.train.neural.objective import Embedded, Scratch
from graphmill.train.neural.plan import plan_steps
from graphmill.train.neural.softmax import Choices, softmax_loss
from graphmill.train.settings.placement import Placement
from graphmill.train.state import random_key

_CHUNK_ROWS = 1 << 15
_OUTPUT_SCALE = 0.1  # the result is normalized, so this only lets a few steps change the sum into another map
_KEEP_BIAS = 2.0  # the gate then keeps most of an item's own vector


class TorchEncoder(Encoder):
    """The session encoder's operations, on tensors."""

    def gate(self, inputs: Tensor, weight: Tensor, bias: Tensor, states: Tensor) -> Tensor:
        return torch.gru_cell(inputs, states, weight, self.weights["gate_state"], bias, self.weights["gate_state_bias"])

    def linear(self, name: str, rows: Tensor) -> Tensor:
        return functional.linear(rows, self.weights[name], self.weights[f"{name}_bias"])

    def sigmoid(self, values: Tensor) -> Tensor:
        return values.sigmoid()

    def normalize(self, rows: Tensor) -> Tensor:
        return functional.normalize(rows)

    def take(self, rows: Tensor, places: Tensor) -> Tensor:
        return rows.index_select(0, places)

    def join(self, *columns: Tensor) -> Tensor:
        return torch.cat(columns, 1)

    def add_up(self, rows: Tensor, groups: Tensor, num_groups: int) -> Tensor:
        return rows.new_zeros(num_groups, rows.shape[1]).index_add_(0, groups, rows)


@torch.no_grad()
def _start_as_a_sum(weights: nn.ParameterDict, dim: int) -> None:
    """A session starts as the sum of its items, with the last counting most.

    From random weights, the items' vectors learn nothing until the network has found how to pass them on.
    """
    for name, weight in weights.items():
        if name == "position" or name.endswith("bias"):
            weight.zero_()
    weights["gate_state_bias"][dim : 2 * dim] = _KEEP_BIAS
    weights["attention"].fill_(2 / dim)
    weights["output"].copy_(torch.eye(dim).repeat(1, 2) * _OUTPUT_SCALE)


class Options(NamedTuple):
    is_niser: bool
    max_clicks: int
    negatives: int | Literal["all"]
    dropout: float


class NextItemObjective:
    def __init__(
        self, job: SessionJob, group: Group, options: Options, features: Features | None, placement: Placement
    ) -> None:
        self._job, self._group, self._options = job, group, options
        self._stored, model = job.walks.walks, job.model
        self.inputs = InputLayer(job.num_nodes, model.dim, features, group, placement.shards > 1)
        self.steps = plan_steps(model, self._stored.rows, job.share)
        shapes, bound = weight_shapes(model.dim, options.max_clicks * options.is_niser), model.dim**-0.5
        weights = nn.ParameterDict({name: torch.empty(shape).uniform_(-bound, bound) for name, shape in shapes.items()})
        if options.is_niser:
            _start_as_a_sum(weights, model.dim)
        self.network: nn.Module = weights
        self._encoder = TorchEncoder(cast(Mapping[str, Tensor], weights))
        self._clicked = np.empty(0, np.int64)  # the items of the examples
        self._shuffled_part = lru_cache(1)(self._read_part)

    def prepare(self) -> None:
        self._group.heartbeat.set_progress(0, "finding the items")
        clicked = np.zeros(self._job.num_nodes + 1, np.uint8)  # the last is the padding's
        for number in range(self._group.rank, len(self._stored.parts), self._group.size):
            clicked[self._shuffled_part(0, number)] = 1
            self._group.heartbeat.step()
        self._clicked = np.flatnonzero(self._group.maximum(torch.from_numpy(clicked)).numpy()[:-1])

    def loss(self, step: int) -> tuple[Tensor, int]:
        batch, group, tensor = self._batch(step), self._group, self.inputs.tensor
        mine, candidates = batch[group.rank :: group.size].astype(np.int64), self._candidates(step)
        graphs, answers = session_graphs(mine[:, :-1]), mine[:, -1].copy()
        rows, places = distinct(np.concatenate([graphs.items, answers, candidates]), self._job.num_nodes)
        vectors = self._items(rows).index_select(0, tensor(places))
        clicked, right, wrong = vectors.split([len(graphs.items), len(answers), len(candidates)])
        sessions = self._encoder.encode(dropout(clicked, self._options.dropout), SessionGraphs(*map(tensor, graphs)))
        queries = sessions * NISER_SCALE if self._encoder.is_niser else sessions
        return softmax_loss(queries, Choices(tensor(answers), right), Choices(tensor(candidates), wrong)), len(batch)

    def embed(self, scratch: Scratch) -> Embedded:
        vectors, statuses = scratch(self._job.model.dim), np.zeros(self._job.num_nodes, np.uint8)
        trained = self._clicked[self.inputs.ids.was_used()[self._clicked]]
        for start in range(0, len(trained), _CHUNK_ROWS):
            rows = trained[start : start + _CHUNK_ROWS]
            vectors[rows], statuses[rows] = self._items(rows).cpu().numpy(), Status.trained
            self._group.heartbeat.step()
        return Embedded(vectors, statuses)

    def _items(self, rows: Array) -> Tensor:
        return self._encoder.normalize(self.inputs(rows)) if self._encoder.is_niser else self.inputs(rows)

    def _candidates(self, step: int) -> Array:
        count = self._options.negatives
        if count == "all" or count >= len(self._clicked):
            return self._clicked
        random = np.random.default_rng(random_key(self._job.seed, step))
        return self._clicked[np.unique(random.integers(len(self._clicked), size=count))]

    def _batch(self, step: int) -> Array:
        """Each epoch takes the parts in an order of its own, and shuffles each."""
        epoch, span = step // self.steps.per_epoch, self.steps.span(step, self._stored.rows)
        order = np.random.default_rng([self._job.seed, epoch]).permutation(len(self._stored.parts)).tolist()
        numbers = {self._stored.parts[number].path: number for number in order}
        pieces = overlapping([self._stored.parts[number] for number in order], span.start, span.stop)
        return np.concatenate([self._shuffled_part(epoch, numbers[part.path])[a:b] for part, a, b in pieces])

    def _read_part(self, epoch: int, number: int) -> Array:
        part = self._stored.model_copy(update={"parts": [self._stored.parts[number]]})
        return np.random.default_rng([self._job.seed, epoch, number]).permutation(
            read_array(Location(self._job.walks_url), part)
        )
