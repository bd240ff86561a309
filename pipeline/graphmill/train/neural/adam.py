"""Adam for a network's weights. `torch.optim.Adam` takes the same steps, but first imports all of torch's compiler."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, weights: Mapping[str, Tensor], weight_decay: float) -> None:
        self._weights, self._weight_decay = list(weights.values()), weight_decay
        self.state = {
            name: {"step": each.new_zeros(()), "exp_avg": torch.zeros_like(each), "exp_avg_sq": torch.zeros_like(each)}
            for name, each in weights.items()
        }

    def reset(self) -> None:
        for state in self.state.values():
            for tensor in state.values():
                tensor.zero_()

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Every weight must have a gradient."""
        states = self.state.values()
        adam(
            params=self._weights,
            grads=[weight.grad for weight in self._weights if weight.grad is not None],
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
