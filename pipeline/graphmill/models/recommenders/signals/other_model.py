"""Another model of the config as a signal."""

import numpy as np

from graphmill.models.recommenders.signals.base import SCORE, Batch, Pairs
from graphmill.models.recommenders.signals.scored import DenseSignal
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array

_SAMPLED_ITEMS = 4096  # for a standard deviation


def signal_names(models: list[str], taken: list[str]) -> list[str]:
    """A user may have given a model the name of a signal, such as `ease`."""
    return [f"the model {name}" if name in taken else name for name in models]


class OtherModel(DenseSignal):
    depth_factor = 3

    def __init__(self, name: str, scores: Array, batch: Batch) -> None:
        self.name, self.scores = name, scores
        super().__init__({}, batch)

    def score(self) -> tuple[Array, Array]:
        return np.arange(self.batch.num_items), self.scores

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        """Its scores have no natural zero or unit, so they are measured against the user's other scores."""
        sample = self.scores[:, :: 1 + self.batch.num_items // _SAMPLED_ITEMS]
        per_unit = power(3 * sample.std(1), -1)[pairs.users]
        scores = self.scores[pairs.users, pairs.items]
        return {
            SCORE: (scores - self.scores.mean(1)[pairs.users]) * per_unit,
            "gap to the best": (scores - self.scores.max(1)[pairs.users]) * per_unit,
        }
