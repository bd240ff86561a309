"""Item-based nearest neighbours (Deshpande and Karypis 2004), with the degree weights of RP3beta."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from graphmill.models.recommenders.base import Arrays, SelfTuning, Task

if TYPE_CHECKING:
    from graphmill.dataset.interactions import Interactions
    from graphmill.dataset.view import Dataset


class ItemKnn(SelfTuning):
    """Two items are similar if the same nodes link to them. A user's list adds up the neighbours of their items."""

    CHOICES: ClassVar = {"user_power": (0, 1), "item_power": (0, 0.15, 0.3, 0.45), "source_power": (0, 0.3, -0.3)}
    SEARCH_SPACE: ClassVar = {"neighbors": [20, 50, 100, 200, 500]}

    neighbors: int = Field(100, ge=1, le=10_000)  #: How many of its most similar items each item keeps.

    def stored_bytes(self, num_items: int) -> int:
        return 16 * self.neighbors * num_items

    def fit_log(self, log: "Interactions", task: Task, dataset: "Dataset") -> tuple[Arrays, dict[str, Any]]:
        from graphmill.ranking.similarity import cosines

        arrays, found = super().fit_log(log, task, dataset) if task.by_history else ({}, {})
        if task.by_item:
            arrays["related"] = cosines(log.histories.matrix(), self.neighbors)
        return arrays, found

    def fitter(self, log: "Interactions", seed: int) -> Callable[..., Arrays]:
        """At the first choices, a similarity is the cosine."""
        from graphmill.ranking.similarity import power, strongest
        from graphmill.runtime.sparse import scaled

        @lru_cache(2)
        def neighbors(damped: bool, half_life: float | None, user_power: float, tilt: float) -> Any:
            matrix = log.histories.matrix(damped)
            users, squares = power(matrix.sum(1), -user_power), matrix.power(2).sum(0)
            targets = scaled(log.histories.matrix(damped, half_life), users, power(squares, tilt - 0.5))
            return strongest(scaled(matrix, columns=power(squares, -0.5)), targets, self.neighbors), squares

        def fit(
            damped: bool, half_life: float | None, user_power: float, item_power: float, source_power: float
        ) -> Arrays:
            similar, squares = neighbors(damped, half_life, user_power, tilt := 0.3 * bool(item_power))
            return {"similar": scaled(similar, power(squares, -source_power), power(squares, item_power - tilt))}

        return fit
