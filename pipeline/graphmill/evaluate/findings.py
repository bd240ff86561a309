"""What a model's evaluation says about its lists, in sentences for the summary, the log and the report."""

from collections.abc import Iterator
from typing import Any

from graphmill.config.schema import Config

BASELINES = {"item_knn": "item-kNN", "popularity": "recent popularity"}


def describe(found: dict[str, Any]) -> str:
    """One list's measures, as `compare_lists` gives them."""
    own, k, compared = found["model"], found["k"], BASELINES | {"without_rules": "without its rules"}
    others = "".join(f", {title} {found[name]['ndcg']:.3f}" for name, title in compared.items() if name in found)
    return (
        f"NDCG@{k} {own['ndcg']:.3f} ± {own['ndcg_margin']:.3f}{others}; "
        f"Recall@{k} {own['recall']:.3f} ± {own['recall_margin']:.3f}; {found['users']:,} lists"
    )


def lost_to(subject: str, found: dict[str, Any]) -> Iterator[str]:
    for name, title in BASELINES.items():
        if name in found and (other := found[name])["lead"] < 0:
            surely = -other["lead"] > other["lead_margin"]
            yield (
                f"{subject} is worse than {title}{'' if surely else ', though within the noise'}: "
                f"NDCG@{found['k']} is {found['model']['ndcg']:.3f} against {other['ndcg']:.3f}."
            )


def quality_warnings(config: Config, name: str, metrics: dict[str, Any]) -> Iterator[str]:
    """Where a baseline wins, and what was not checked. `metrics` are those of the model's evaluation."""
    model, links = config.models[name], metrics.get("links", {})
    by_session = model.inputs().data == "sessions"
    if (model.topk or by_session) and not (links.get("cases") or metrics.get("lists")):
        if config.holdout.has_sessions if by_session else config.holdout.relations:
            yield f"The quality of model {name} was not checked: none of the held-out data is new to it."
        elif config.evaluate.holdout is not False:
            fix = "Set sessions.test_days or test_fraction." if by_session else "Set evaluate.holdout."
            yield f"The quality of model {name} was not checked: nothing was held out. {fix}"
    for list_name, found in metrics.get("lists", {}).items():
        yield from lost_to(f"List {list_name} of model {name}", found)
    if "model" in links and links["cases"] >= config.thresholds_of(name).cases_needed and not metrics.get("lists"):
        for table, baseline in (("popularity", "popularity alone"), ("item_knn", "item-kNN")):
            if table in links and (own := links["model"]["recall"]) < (other := links[table]["recall"]):
                yield f"Model {name} has a lower recall than {baseline}: {own:.3f} against {other:.3f}."
