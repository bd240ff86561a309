"""Negatives that a batch shares, drawn among the nodes of one type."""

import numpy as np

from graphmill.runtime.arrays import Array


class Negatives:
    def __init__(self, first_row: int, odds: Array, count: int) -> None:
        self._first_row, self._odds, self._summed_odds, self._count = first_row, odds, odds.cumsum(), count

    def draw(self, key: int) -> Array:
        """Distinct, ascending rows."""
        points = np.random.default_rng(key).uniform(0, self._summed_odds[-1], self._count)
        rows: Array = self._first_row + np.unique(np.searchsorted(self._summed_odds[:-1], points, "right"))
        return rows

    def offsets(self, rows: Array) -> Array:
        """Minus the log of each row's chance to be drawn.

        With these added to every logit, the answer's too, a softmax over the draws has the same best scores as one over
        all nodes. Without the answer's, rare nodes would score too high.
        """
        chances = -np.expm1(-self._count * self._odds[rows - self._first_row] / self._summed_odds[-1])
        offsets: Array = -np.log(chances).astype(np.float32)
        return offsets
