"""What is popular lately."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from graphmill.models.recommenders.base import Arrays, SelfTuning
from graphmill.models.recommenders.estimates import LogSize, Needs

if TYPE_CHECKING:
    from graphmill.dataset.log import Log


class Popular(SelfTuning):
    """Gives everyone the items that most users took, with the newest edges counting most."""

    is_personal = False
    TIMED_CHOICES: ClassVar = {"half_life": (0.1, 0.03, 0.3, None)}

    def needs(self, log: LogSize) -> Needs:
        return Needs(4 * log.items, 2e-6 * log.rows, 1e-4)

    def fitter(self, log: "Log", seed: int) -> Callable[..., Arrays]:
        from graphmill.dataset.worth import popularity_by_worth

        return lambda damped, half_life: {"popularity": popularity_by_worth(log, half_life, damped)}
