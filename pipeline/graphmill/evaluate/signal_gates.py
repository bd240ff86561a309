"""The default gates that need test cases. Each fails only on a fall that is both large and beyond chance."""

import math
from collections.abc import Iterator
from statistics import median, pstdev
from typing import Any

from graphmill.config.evaluate import MIN_USERS, Evaluate
from graphmill.evaluate.evidence import OF_POPULARITY
from graphmill.evaluate.history import History
from graphmill.ranking.measures import MARGIN_ERRORS
from graphmill.store.outputs import Check

Figures = dict[str, Any]

SURE = 3  # standard errors
_OF_USUAL_LIFT, _OF_LIVE = 1 / 3, 2 / 3
_AUC_DEVIATION = 12**-0.5  # that of a share which is uniform between 0 and 1


def verdict(holds: bool, is_sure: bool) -> bool | None:
    """A rule that is missed within the noise is inconclusive."""
    return holds if holds or is_sure else None


def is_enough(figures: Figures, min_cases: int | None) -> bool:
    cases = min_cases or MIN_USERS
    return bool(figures["cases"] >= cases and figures["users"] >= min(MIN_USERS, cases))


def is_personal(found: Figures) -> bool:
    """Whether a list has a lift beyond doubt."""
    return bool(found["lift"]["users"] >= MIN_USERS and found["lift"]["value"] > SURE * _error(found["lift"]))


def check_lists(model: str, metrics: Figures, history: History, gates: Evaluate) -> Iterator[Check]:
    for name, found in metrics.get("lists", {}).items():
        if found["for_users"] and "against_popularity" in found:
            yield _no_signal(model, name, found, gates)
        alike = history.like(found, ("lists", name), "relation", "target", "from")
        if earlier := _with_value([each["lift"] for each in alike]):
            wording = f"List {name} suits its own users better than others: its lift on the held-out data"
            yield from _keeps_its_lift(model, "lost_signal", wording, found["lift"], earlier, gates)
        if live := found.get("against_live"):
            rule = f"On the same users, list {name} has two thirds of the NDCG of version {live['version']}"
            yield _keeps_up(model, "worse_than_live", rule, live, _OF_LIVE, gates)


def check_day(metrics: Figures, history: History, gates: Evaluate) -> Iterator[Check]:
    for relation, found in metrics.get("day", {}).items():
        earlier = history.like(found, ("day", relation))
        for key, other_items in (("with_past", "what they took before"), ("within_day", "each other")):
            if lifts := _with_value([each[key] for each in earlier]):
                # Data that has been live for longer than usual may have gone stale.
                staleness = max(1, found["age"] / median(each["age"] for each in earlier))
                wording = f"The items that users took in the new rows of {relation} go with {other_items}: the lift"
                yield from _keeps_its_lift(relation, "unlike_day", wording, found[key], lifts, gates, staleness)


def check_matched_auc(model: str, links: Figures, history: History, gates: Evaluate) -> Iterator[Check]:
    """For a model without lists, the lift is what its matched AUC has above 0.5."""

    def lift(found: Figures) -> Figures:
        margin = MARGIN_ERRORS * _AUC_DEVIATION / math.sqrt(found["users"])
        value = round(found["model"]["matched_auc"] - 0.5, 4)
        return {"users": found["users"], "cases": found["cases"], "value": value, "margin": margin}

    if "model" in links:
        earlier = [lift(each) for each in history.like(links, ("links",), "relation", "target") if each.get("users")]
        yield from _keeps_its_lift(model, "lost_signal", "matched_auc less 0.5", lift(links), earlier, gates)


def _with_value(lifts: list[Figures]) -> list[Figures]:
    return [each for each in lifts if "value" in each]


def _error(figures: Figures) -> float:
    return float(figures["margin"] / MARGIN_ERRORS)


def _keeps_its_lift(
    subject: str, gate: str, wording: str, today: Figures, earlier: list[Figures], gates: Evaluate, staleness: float = 1
) -> Iterator[Check]:
    """The spread among users is at least that of the earlier days, since a few users with no hit would show none."""
    if (users := sum(each["users"] for each in earlier)) < MIN_USERS:
        return
    usual = sum(each["value"] * each["users"] for each in earlier) / users / staleness
    variance = sum((_error(each) * each["users"]) ** 2 for each in earlier) / users
    if usual <= SURE * math.sqrt(variance / users):
        return  # it has never had a lift to lose
    passed: bool | None = None
    if "value" in today and is_enough(today, gates.min_cases):
        between_days = pstdev(each["value"] for each in earlier)
        of_today = max(variance / today["users"], _error(today) ** 2)
        error = max(math.sqrt(variance / users + of_today), between_days)
        is_sure = usual - today["value"] > SURE * error
        passed = verdict(today["value"] >= _OF_USUAL_LIFT * usual, is_sure)
    rule = f"{wording} is at least {_OF_USUAL_LIFT * usual:.2g}, a third of the usual"
    yield Check(subject=subject, measure=gate, observed=today.get("value"), rule=rule, passed=passed)


def _no_signal(model: str, name: str, found: Figures, gates: Evaluate) -> Check:
    rule, lift = f"List {name} has a lift, or a tenth of the NDCG of popularity", found["lift"]
    # Good lists can lose to popularity, so it is the fall below the tenth that must be beyond chance.
    check = _keeps_up(model, "no_signal", rule, found["against_popularity"], OF_POPULARITY, gates, OF_POPULARITY)
    has_lift = lift["users"] >= MIN_USERS and lift["value"] > lift["margin"]
    return check.model_copy(update={"passed": True}) if has_lift else check


def _keeps_up(
    model: str, gate: str, rule: str, found: Figures, share: float, gates: Evaluate, surely_below: float = 1
) -> Check:
    """Whether the lists have this share of the NDCG of some others. The margin is that for `surely_below`."""
    passed: bool | None = None
    if "ndcg" in found and is_enough(found, gates.min_cases):
        is_sure = surely_below * found["other_ndcg"] - found["ndcg"] > SURE * _error(found)
        passed = verdict(found["ndcg"] >= share * found["other_ndcg"], is_sure)
        rule += f", which is {found['other_ndcg']:.3f}"
    return Check(subject=model, measure=gate, observed=found.get("ndcg"), rule=rule, passed=passed)
