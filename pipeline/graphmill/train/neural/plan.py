"""How a neural model's training is cut into steps."""

import math
from typing import NamedTuple

from graphmill.train.settings.neural import NeuralSettings

_MIN_STEPS_PER_EPOCH, _SMALLEST_BATCH = 24, 256  # small data gets smaller batches
_SUPERVISED_BATCH = 512
_WARMUP = 0.05


class Steps(NamedTuple):
    per_epoch: int
    total: int

    def rate(self, step: int) -> float:
        """The share of the peak learning rate: a short rise, and then a straight fall to zero."""
        return min((step + 1) / math.ceil(_WARMUP * self.total), (1 - step / self.total) / (1 - _WARMUP), 1)

    def span(self, step: int, num_examples: int) -> range:
        """A step's places among an epoch's examples."""
        place = step % self.per_epoch
        return range(num_examples * place // self.per_epoch, num_examples * (place + 1) // self.per_epoch)


def plan_steps(model: NeuralSettings, num_examples: int, share: float = 1, largest_batch: int | None = None) -> Steps:
    """The batch is that of all ranks together, so the number of ranks does not change what is learnt."""
    largest = _SUPERVISED_BATCH if model.inputs().labels else largest_batch or model.LARGEST_BATCH
    batch = model.batch_size or min(max(num_examples // _MIN_STEPS_PER_EPOCH, _SMALLEST_BATCH), largest)
    per_epoch = math.ceil(num_examples / batch)
    epochs = model.epochs or model.usual_epochs(per_epoch)
    return Steps(per_epoch, math.ceil(min(epochs * per_epoch, model.max_steps or math.inf) * share))
