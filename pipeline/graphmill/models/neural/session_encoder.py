"""SR-GNN's session encoder. Training runs it on tensors, and everything else on numpy arrays.

The model is Wu et al.'s (AAAI 2019). With a `position` weight it has the changes of NISER (Gupta et al. 2019).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphmill.models.neural.session_graphs import SessionGraphs, session_graphs
from graphmill.ranking.scorers import Nodes, VectorScorer
from graphmill.ranking.stored import StoredModel
from graphmill.runtime.arrays import Array
from graphmill.store.outputs import Status
from graphmill.store.parts import normalize

NISER_SCALE = 12.0  # from a cosine to a logit
_CLICKS_AT_ONCE = 1 << 14


def weight_shapes(dim: int, num_positions: int) -> dict[str, tuple[int, ...]]:
    """A matrix is [outputs, inputs]. Without positions, the model is the paper's."""
    layers = {
        "incoming": (dim, dim),
        "outgoing": (dim, dim),
        "gate_input": (3 * dim, 2 * dim),
        "gate_state": (3 * dim, dim),
        "query": (dim, dim),
        "key": (dim, dim),
        "output": (dim, 2 * dim),
    }
    biases = {f"{name}_bias": shape[:1] for name, shape in layers.items()}
    positions = {"position": (num_positions, dim)} if num_positions else {}
    return {**layers, **biases, "message_bias": (2 * dim,), "attention": (dim, 1), **positions}


class Encoder:
    """The methods from `gate` on are all that differs between numpy and torch."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        self.weights, self.is_niser = weights, "position" in weights

    def encode(self, vectors: Any, graphs: SessionGraphs) -> Any:
        """From the vector of each node's item to one for each session. An item's score is its dot product with it."""
        nodes = self._propagate(vectors, graphs)
        clicks = self.take(nodes, graphs.click_nodes)
        if self.is_niser:
            clicks = clicks + self.take(self.weights["position"], graphs.click_ages)
        last = self.take(clicks, graphs.last_clicks)
        interest = self.take(self.linear("query", last), graphs.click_sessions) + self.linear("key", clicks)
        attention = self.sigmoid(interest) @ self.weights["attention"]
        whole = self.add_up(attention * clicks, graphs.click_sessions, len(last))
        sessions = self.linear("output", self.join(whole, last))
        return self.normalize(sessions) if self.is_niser else sessions

    def _propagate(self, nodes: Any, graphs: SessionGraphs) -> Any:
        """The messages are linear in the neighbours' means, so their weights are folded into the gate's."""
        weights, dim, means, folded = self.weights, nodes.shape[1], [], []
        for name, senders, receivers, shares, gate in (
            ("incoming", graphs.sources, graphs.targets, graphs.in_shares, weights["gate_input"][:, :dim]),
            ("outgoing", graphs.targets, graphs.sources, graphs.out_shares, weights["gate_input"][:, dim:]),
        ):
            means += [self.add_up(each, receivers, len(nodes)) for each in (self.take(nodes, senders) * shares, shares)]
            folded += [gate @ weights[name], gate @ weights[f"{name}_bias"][:, None]]
        bias = weights["gate_input"] @ weights["message_bias"] + weights["gate_input_bias"]
        return self.gate(self.join(*means), self.join(*folded), bias, nodes)

    def gate(self, inputs: Any, weight: Any, bias: Any, states: Any) -> Any:
        """One step of a gated recurrent unit."""
        new, old = np.hsplit(inputs @ weight.T + bias, 3), np.hsplit(self.linear("gate_state", states), 3)
        reset, keep = self.sigmoid(new[0] + old[0]), self.sigmoid(new[1] + old[1])
        candidate = np.tanh(new[2] + reset * old[2])
        return candidate + keep * (states - candidate)

    def linear(self, name: str, rows: Any) -> Any:
        return rows @ self.weights[name].T + self.weights[f"{name}_bias"]

    def sigmoid(self, values: Any) -> Any:
        return 0.5 + 0.5 * np.tanh(0.5 * values)

    def normalize(self, rows: Any) -> Any:
        return normalize(rows)

    def take(self, rows: Any, places: Any) -> Any:
        return rows[places]

    def join(self, *columns: Any) -> Any:
        return np.hstack(columns)

    def add_up(self, rows: Any, groups: Any, num_groups: int) -> Any:
        sums = np.zeros((num_groups, rows.shape[1]), rows.dtype)
        np.add.at(sums, groups, rows)
        return sums


class EncodingScorer(VectorScorer):
    """Scores an item by its vector, against that of another item or of an encoded session."""

    def __init__(self, stored: StoredModel, max_clicks: int) -> None:
        super().__init__(stored.metric)
        self._encoder, self.max_clicks = Encoder({name: stored.array(name) for name in stored.array_names}), max_clicks

    def sessions(self, clicks: Array, items: Nodes) -> Nodes:
        vectors = np.zeros((len(clicks), items.vectors.shape[1]), np.float32)
        rows = np.flatnonzero(clicks[:, -1] >= 0)
        _, starts = np.unique((clicks[rows] >= 0).sum(1).cumsum() // _CLICKS_AT_ONCE, return_index=True)
        for some in np.split(rows, starts)[1:]:
            graphs = session_graphs(clicks[some].astype(np.int64))
            vectors[some] = self._encoder.encode(self.vectors(items[graphs.items]), graphs)
        return Nodes(
            "session", np.arange(len(clicks)), np.where(clicks[:, -1] >= 0, Status.inferred, Status.cold), vectors
        )
