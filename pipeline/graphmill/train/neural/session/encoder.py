"""The session encoder's operations, on tensors."""

import torch
from torch import Tensor
from torch.nn import functional

from graphmill.sessions.encoder import Encoder


class TorchEncoder(Encoder):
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
