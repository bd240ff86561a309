"""Which part of the data each event is in, and the views that models get by leaving parts out."""

from enum import IntEnum
from typing import Literal

from graphmill.config.schema import Config

LATEST_SHARE = 0.1  # of the events that a view learns from


class Split(IntEnum):
    """The part that an event or a session is in. The numbers are stored."""

    earlier = 0
    second_latest = 4  # the period before the latest
    latest = 3  # the newest of what is not held out
    held_out = 1
    test_file = 2  # from sessions.test_path. No view learns from it, and it gets no lists


# A model is measured on `gated`. `final` adds what was held out, for the refit that is published. `inner` lacks the
# latest period too, so that a blend can learn how well its members foresee it.
View = Literal["inner", "gated", "final"]

# What each view learns from, and the newest of that, on which recommenders choose their settings.
SPLITS_OF: dict[View, tuple[Split, ...]] = {
    "inner": (Split.earlier, Split.second_latest),
    "gated": (Split.earlier, Split.second_latest, Split.latest),
    "final": (Split.earlier, Split.second_latest, Split.latest, Split.held_out),
}
LATEST_OF: dict[View, tuple[Split, ...]] = {
    "inner": (Split.second_latest,),
    "gated": (Split.latest,),
    "final": (Split.latest, Split.held_out),
}
VIEW_BITS: dict[View, int] = {"inner": 1, "gated": 2, "final": 4}
ALL_VIEWS = sum(VIEW_BITS.values())


def views_of(config: Config) -> list[View]:
    """Those that a run trains on."""
    needed: dict[View, bool] = {"gated": True, "final": config.refits, "inner": bool(config.members)}
    return [view for view in needed if needed[view]]
