"""Item-based nearest neighbours (Deshpande and Karypis 2004), with the degree weights of RP3beta."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from graphmill.models.recommenders.base import Arrays, Problem, SelfTuning
from graphmill.models.recommenders.estimates import LogSize, Needs
from graphmill.train.algorithm import OtherFits

if TYPE_CHECKING:
    from graphmill.dataset.log import Log
    from graphmill.dataset.view import Dataset

_PICKING_POWER = 0.3  # the neighbours are picked once at this `item_power`, and rescaled for all others but 0


class ItemKnn(SelfTuning):
    """Two items are similar if the same nodes link to them. A user's list adds up the neighbours of their items."""

    CHOICES: ClassVar = {"user_power": (0, 1), "item_power": (0, 0.15, 0.3, 0.45), "source_power": (0, 0.3, -0.3)}
    SEARCH_SPACE: ClassVar = {"neighbors": [20, 50, 100, 200, 500]}

    neighbors: int = Field(100, ge=1, le=10_000)  #: How many of its most similar items each item keeps.

    def needs(self, log: LogSize) -> Needs:
        return Needs(16 * self.neighbors * log.items, 8e-6 * log.rows + 2e-4 * log.items, 1e-6 * self.neighbors)

    def fit_log(
        self, log: "Log", problem: Problem, dataset: "Dataset", others: OtherFits
    ) -> tuple[Arrays, dict[str, Any]]:
        from graphmill.models.recommenders.similar_items import related_items

        for_users = problem._replace(by_item=False)
        arrays, found = super().fit_log(log, for_users, dataset, others) if problem.by_history else ({}, {})
        if problem.by_item:
            earlier = self.gated_findings(problem, others)
            arrays["related"], found["similar_items"] = related_items(log, self.neighbors, dataset.seed, earlier)
        return arrays, found

    def fitter(self, log: "Log", seed: int) -> Callable[..., Arrays]:
        """At the first choices, a similarity is the cosine."""
        from graphmill.dataset.interactions import Evidence
        from graphmill.ranking.neighbors import log_neighbors
        from graphmill.ranking.similarity import power
        from graphmill.runtime.sparse import scaled

        @lru_cache(2)
        def neighbors(damped: bool, half_life: float | None, user_power: float, item_power: float) -> Any:
            """Cosines in which busy users count less, and popular targets more. Also each item's squared norm."""

            def matrices(shard: Evidence, squared_norms: Any) -> tuple[Any, Any]:
                matrix, lately = shard.matrix(damped), shard.matrix(damped, half_life)
                targets = scaled(lately, power(matrix.sum(1), -user_power), power(squared_norms, item_power - 0.5))
                return scaled(matrix, columns=power(squared_norms, -0.5)), targets

            squared_norms = log.squared_norms(damped)
            return log_neighbors(log, matrices, self.neighbors, squared_norms=squared_norms), squared_norms

        def fit(
            damped: bool, half_life: float | None, user_power: float, item_power: float, source_power: float
        ) -> Arrays:
            picked_at = _PICKING_POWER if item_power else 0.0
            similar, squared_norms = neighbors(damped, half_life, user_power, picked_at)
            of_source, of_target = power(squared_norms, -source_power), power(squared_norms, item_power - picked_at)
            return {"similar": scaled(similar, of_source, of_target)}

        return fit
