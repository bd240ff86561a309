"""The default gates that need no test cases: who gets a list, how many lists are personal, and what they hold."""

import math
from collections.abc import Iterator
from statistics import median

from graphmill.config.evaluate import MIN_USERS
from graphmill.config.topk import TopK
from graphmill.evaluate.signal_gates import SURE, Figures, verdict
from graphmill.store.outputs import Check

_OF_USUAL_SHARE, _OF_USUAL_COVERAGE = 1 / 2, 1 / 4


def check_reach(model: str, name: str, settings: TopK, today: Figures, earlier: list[Figures]) -> Iterator[Check]:
    """`earlier` has the list's figures in one or more recent versions."""
    if "kept" in today and (having := [each for each in earlier if "kept" in each]):
        whom = f"the live version's owners who keep their list {name}"
        yield _share_holds(
            model, "lost_owners", whom, today["kept"], _usually_kept(today, having), today["live_owners"]
        )
    filled, usual = today["not_empty"], _usual(earlier, "not_empty")
    yield _share_holds(model, "empty_lists", f"the lists {name} that are not empty", filled, usual, today["owners"])
    if settings.fallback:
        own, usual = today["not_all_fallback"], _usual(earlier, "not_all_fallback")
        which = f"the lists {name} that are not all fallback"
        yield _share_holds(model, "all_fallback", which, own, usual, today["owners"])
    yield _coverage_holds(model, name, today, earlier)


def _usual(earlier: list[Figures], key: str) -> float:
    """So neither one high day nor a slow fall stops a run."""
    return float(min(median(each[key] for each in earlier), earlier[-1][key]))


def _usually_kept(today: Figures, earlier: list[Figures]) -> float:
    """Fewer owners stay after a longer gap, when more rows have left the window, or when the day is quieter."""
    staleness = max(1, today["age"] / median(each["age"] for each in earlier))
    expected: float = _usual(earlier, "kept") ** (staleness**2)  # so that no long gap stops every run after it
    for key in ("rows_kept", "growth"):
        if today[key] < (usual := median(each[key] for each in earlier)):
            expected *= today[key] / usual
    return expected


def _share_holds(model: str, gate: str, of_what: str, share: float, usual: float, count: int) -> Check:
    limit, error = _OF_USUAL_SHARE * usual, math.sqrt(2 * usual * (1 - usual) / count)  # both are from samples
    passed = verdict(share >= limit, count >= MIN_USERS and usual - share > SURE * error)
    rule = f"The share of {of_what} is at least {limit:.2g}, half of the usual"
    return Check(subject=model, measure=gate, observed=share, rule=rule, passed=passed)


def _coverage_holds(model: str, name: str, today: Figures, earlier: list[Figures]) -> Check:
    """Fewer targets are no fault where there is less room for them, and neither is a lower share of more room."""
    expected = min(_usual(earlier, "distinct"), _usual(earlier, "coverage") * today["room"])
    limit = math.floor(_OF_USUAL_COVERAGE * expected)
    passed = verdict(today["distinct"] >= limit, today["owners"] >= MIN_USERS)
    rule = f"A sample of the lists {name} holds at least {limit:,} different entries, a quarter of the usual"
    return Check(subject=model, measure="low_coverage", observed=today["distinct"], rule=rule, passed=passed)
