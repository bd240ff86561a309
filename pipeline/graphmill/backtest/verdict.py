"""What the measures of a list amount to, in plain sentences."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from graphmill.backtest.day import AGAINST, MODEL
from graphmill.config.topk import TopK
from graphmill.evaluate.findings import BASELINES
from graphmill.report.numbers import percent

RIVALS = {AGAINST: "your lists", **BASELINES}
MIN_USERS = 30  # with fewer, the interval itself cannot be trusted
_FOREIGN_SHARE = 0.05  # some entries are always items that the window happens to lack


class Verdict(NamedTuple):
    outcome: Literal["better", "worse", "cannot tell"]
    text: str


def judge(name: str, k: int, found: dict[str, Any], rival: str) -> Verdict:
    """`found` is a segment, as `pool` gives it."""
    own, other, title = found[MODEL]["ndcg"], found[rival]["ndcg"], RIVALS[rival]
    lead, margin = found[rival]["lead"], found[rival]["lead_margin"]
    figures = f"NDCG@{k} is {own:.4f} against {other:.4f}"
    if found["users"] < MIN_USERS:
        why = f"and a verdict needs {MIN_USERS} users, where there are {found['users']}"
    elif abs(lead) <= margin:
        why = f"and the difference of {lead:+.4f} ± {margin:.4f} is within the noise"
    else:
        outcome: Literal["better", "worse"] = "better" if lead > 0 else "worse"
        share = f" ({lead / other:+.0%})" if other else ""
        difference = f"a difference of {lead:+.4f} ± {margin:.4f}{share}"
        return Verdict(outcome, f"{name} is {outcome} than {title}: {figures}, {difference}.")
    return Verdict("cannot tell", f"This test cannot tell {name} from {title}: {figures}, {why}.")


def notes_on_model(counts: Counter[str], settings: TopK) -> Iterator[str]:
    if counts["unknown"]:
        fate = "get the default list" if settings.fallback else "have no list"
        yield f"{percent(counts['unknown'] / counts['owners'])} of the users are unknown to the version, and {fate}."
    if counts["unserved"]:
        fix = "" if settings.fallback else " With fallback: popular they would get a list, as the baselines' users do."
        yield f"{percent(counts['unserved'] / counts['owners'])} of the users get no entry, and score 0.{fix}"


def notes_on_shop(counts: Counter[str], settings: TopK, k: int) -> Iterator[str]:
    """Whatever may make the comparison less than fair."""
    listed, entries = counts["owners"] - counts["unlisted"], counts["entries"]
    if k < settings.k:
        yield f"Your lists have at most {k} entries, so all lists are cut from {settings.k} to {k}."
    if counts["long"]:
        yield f"{percent(counts['long'] / listed)} of your lists are longer than {k}, and are cut there."
    if counts["short"]:
        yield f"{percent(counts['short'] / listed)} of your lists are shorter than {k}. An empty place is a miss."
    if counts["repeated"]:
        yield f"Your lists repeat {counts['repeated']:,} entries, which count once."
    if counts["banned"]:
        yield (
            f"{percent(counts['banned'] / entries)} of your entries are items that exclude forbids, and cannot score. "
            "If your lists are meant to offer those again, compare them with a list that has no exclude."
        )
    if counts["foreign"] > _FOREIGN_SHARE * entries:
        yield f"{percent(counts['foreign'] / entries)} of your entries are not in the log. Check how they are spelt."
    if counts["unlisted"]:
        yield f"Your lists have nothing for {percent(counts['unlisted'] / counts['owners'])} of the users, who score 0."
