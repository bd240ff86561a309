"""EASE (Steck 2019)."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from graphmill.errors import InputError
from graphmill.models.recommenders.base import Arrays, SelfTuning
from graphmill.models.recommenders.estimates import LogSize, Needs
from graphmill.runtime.usage import format_bytes, usable_memory

if TYPE_CHECKING:
    from graphmill.dataset.log import Log

MAX_ITEMS = 15_000
_ADVICE = "Use blend or graph_filter, or drop rare items with graph.min_degree."
_MATRICES_AT_ONCE = 3  # at the least: the Gram matrix, the last fit and the next


class Ease(SelfTuning):
    """Predicts each item from all the others, by one ridge regression. It takes at most 15,000 items."""

    CHOICES: ClassVar = {"penalty": (30, 10, 3, 100, 300)}  # times the root of an item's mean degree

    def needs(self, log: LogSize) -> Needs:
        if (num_items := log.items) > MAX_ITEMS:
            raise InputError(
                f"ease holds a dense matrix of the items. There are {num_items:,}, and its limit is {MAX_ITEMS:,}.\n"
                f"{_ADVICE}"
            )
        return Needs(
            8 * num_items**2, 4e-6 * log.rows + 3e-10 * num_items**3, 4e-5 + 2e-8 * num_items, 4 * num_items**2
        )

    def fitter(self, log: "Log", seed: int) -> Callable[..., Arrays]:
        from graphmill.ranking.neighbors import log_gram
        from graphmill.ranking.similarity import ease, ease_penalty

        _require_memory(log.shape[1])

        def gram(damped: bool, half_life: float | None = None) -> Any:
            return log_gram(log, lambda shard: (shard.matrix(damped), shard.matrix(damped, half_life)), log.shape[1])

        products = lru_cache(1)(gram)

        @lru_cache(1)
        def weights(penalty: float, damped: bool, half_life: float | None) -> Any:
            """With a `half_life`, whole histories predict what was taken lately."""
            lately = gram(damped, half_life) if half_life else None
            return ease(products(damped), ease_penalty(products(damped), penalty), lately)

        return lambda **settings: {"dense": weights(**settings)}


def _require_memory(num_items: int) -> None:
    """Linux grants memory that it does not have, and kills the process without a word once that is used."""
    needed, usable = _MATRICES_AT_ONCE * 4 * num_items**2, usable_memory()
    if needed > usable:
        raise InputError(
            f"ease needs at least {format_bytes(needed)} of memory for {num_items:,} items, and this host has "
            f"{format_bytes(usable)}.\n{_ADVICE} Or use a host with more memory."
        )
