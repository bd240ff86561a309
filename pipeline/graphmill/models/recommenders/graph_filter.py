"""A low-pass filter on the graph of items, after GF-CF (Shen et al. 2021)."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from graphmill.models.recommenders.base import Arrays, SelfTuning
from graphmill.models.recommenders.estimates import LogSize, Needs

if TYPE_CHECKING:
    from graphmill.dataset.log import Log

_PICKING_POWER = 0.3  # the `degree_power` at which the neighbours are picked. Other values only rescale them


class GraphFilter(SelfTuning):
    """Spreads a user's history over the graph by one step, and over the graph's smoothest directions."""

    CHOICES: ClassVar = {
        "low_pass": (0.1, 0.03, 0.3),
        "directions": (1, 0.5, 0.1, 0.03),  # as a share of `rank`
        "degree_power": (_PICKING_POWER, 0.4, 0.5, 0.2),
    }
    SEARCH_SPACE: ClassVar = {"rank": [64, 256, 512, 1024], "neighbors": [100, 300, 1000]}

    rank: int = Field(512, ge=1, le=4096)  #: The most singular vectors to use.
    neighbors: int = Field(500, ge=1, le=10_000)  #: How many of its strongest links each item keeps.

    def needs(self, log: LogSize) -> Needs:
        fit_seconds = (4e-6 + 1e-8 * self.rank) * log.rows + 1e-6 * self.rank * log.items
        per_list, basis = 4e-5 + 5e-11 * self.rank * log.items, 4 * self.rank * log.items
        return Needs(8 * (self.rank + self.neighbors) * log.items, fit_seconds, per_list, basis)

    def fitter(self, log: "Log", seed: int) -> Callable[..., Arrays]:
        from graphmill.dataset.interactions import Evidence, decay
        from graphmill.ranking.neighbors import log_neighbors, log_singular_vectors
        from graphmill.ranking.similarity import normalized, power
        from graphmill.runtime.sparse import scaled, with_data

        def unit(shard: Evidence, degrees: Any, item_power: float = 0) -> Any:
            return normalized(shard.matrix(damped=False), degrees, item_power)

        degrees = log.degrees
        vectors = log_singular_vectors(log, unit, log.shape[1], self.rank, seed, degrees=degrees)

        @lru_cache(2)
        def one_step(half_life: float | None) -> Any:
            def matrices(shard: Evidence, degrees: Any) -> tuple[Any, Any]:
                targets = unit(shard, degrees, _PICKING_POWER)
                return unit(shard, degrees), with_data(targets, targets.data * decay(shard.histories.ages, half_life))

            return log_neighbors(log, matrices, self.neighbors, degrees=degrees)

        def fit(
            low_pass: float, directions: float, degree_power: float, damped: bool, half_life: float | None
        ) -> Arrays:
            # Both filters divide by a power of the degree of the user's item, and multiply by that of the target.
            # The low-pass filter also multiplies by the share of the target's users who are recent.
            of_source = power(degrees, -degree_power)
            of_neighbor = power(degrees, degree_power - _PICKING_POWER)
            of_target = power(degrees, degree_power - 1) * log.popularity(half_life, damped=False)
            smoothest = vectors[:, : max(1, round(directions * self.rank))]
            return {
                "similar": scaled(one_step(half_life), of_source, of_neighbor),
                "dense": low_pass * of_source[:, None] * smoothest,
                "dense_out": of_target[:, None] * smoothest,
            }

        return fit
