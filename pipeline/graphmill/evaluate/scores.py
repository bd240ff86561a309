"""The evaluate stage: measure a model, and compare each measure with its threshold."""

from functools import partial
from typing import Any

import numpy as np

from graphmill.config.edges import Direction
from graphmill.config.evaluate import Evaluate
from graphmill.evaluate.affinity import measure_days
from graphmill.evaluate.facts import as_facts, score_facts
from graphmill.evaluate.history import History
from graphmill.evaluate.holdout import (
    held_out_edges,
    learnt_from_previous,
    previous_dataset,
    previous_model,
    previous_version,
)
from graphmill.evaluate.labels import score_labels
from graphmill.evaluate.lists import score_lists, score_live_lists
from graphmill.evaluate.live import live_version
from graphmill.evaluate.next_items import score_next_items
from graphmill.evaluate.ranking import Popularity, score_links
from graphmill.evaluate.session_cases import SessionCases
from graphmill.evaluate.sessions import score_sessions
from graphmill.evaluate.signal_gates import check_day, check_lists, check_matched_auc, is_enough, is_personal
from graphmill.ranking.stored import StoredModel, TrainedModel
from graphmill.store.chunks import chunks_of
from graphmill.store.outputs import Check, Evaluated, Status
from graphmill.store.run import Run

# The mean squared distance of unit vectors from their centre. A small graph can be alike for good reasons.
_MIN_SPREAD = 1e-4
_MIN_NODES_FOR_SPREAD = 100
_MIN_MATCHED_AUC = 0.55


def evaluate(run: Run, model: str, attempt: str = "") -> Evaluated:
    gates, settings = run.config.thresholds_of(model), run.config.models[model]
    metrics = _measure(run, model)
    checks = _check_vectors(run, model) if settings.vector_dim else []
    if "links" in metrics:
        checks += _check_links(model, metrics["links"], _with_default_threshold(run, model, metrics))
    if run.config.labels and settings.vector_dim:
        found = metrics["labels"] = score_labels(run, model, run.config.labels)
        if gates.min_accuracy is not None:
            checks.append(_at_least(model, "accuracy", found, gates.min_accuracy, found["cases"] >= gates.cases_needed))
    if run.config.holdout.exists:
        history = History(run, model, before=run.plan.date)
        checks += [*check_day(metrics, history, gates), *check_lists(model, metrics, history, gates)]
        if "links" in metrics and "lists" not in metrics:
            checks += check_matched_auc(model, metrics["links"], history, gates)
    return Evaluated(metrics=metrics, checks=[check for check in checks if check.measure not in gates.accept])


def _measure(run: Run, model: str) -> dict[str, Any]:
    holdout, settings, found = run.config.holdout, run.config.models[model], {}
    if settings.inputs().data == "edges":
        if way := holdout.way_of_links(settings):
            found["links"] = _score_links(run, model, way)
        live = live_version(run, model) if holdout.exists or settings.topk else None
        if holdout.exists:
            found["day"] = measure_days(run, model, live)
        if settings.topk:
            found |= {"lists": score_lists(run, model, live), "live_lists": score_live_lists(run, model, live)}
    elif holdout.has_sessions:
        cases = SessionCases(run, model)
        found = {"links": score_sessions(run, model, cases), "lists": score_next_items(run, model, cases)}
    return {name: each for name, each in found.items() if each}


def _with_default_threshold(run: Run, model: str, metrics: dict[str, Any]) -> Evaluate:
    """Test data that the user has named must show a signal, in the lists or else in the model's scores."""
    config, settings, gates = run.config, run.config.models[model], run.config.thresholds_of(model)
    is_named = (
        config.holdout.named if settings.inputs().data == "edges" else config.sessions and config.sessions.has_test
    )
    needs_signal = is_named and settings.is_personal and not any(map(is_personal, metrics.get("lists", {}).values()))
    if gates.min_matched_auc is None and needs_signal:
        return gates.model_copy(update={"min_matched_auc": _MIN_MATCHED_AUC})
    return gates


def _check_vectors(run: Run, model: str) -> list[Check]:
    total, count, not_finite = np.zeros(run.config.models[model].vector_dim), 0, 0
    for chunk in (chunk for kind in run.graph.types for chunk in chunks_of(run, kind)):
        nodes = TrainedModel(run, model).nodes(chunk)
        finite = np.isfinite(nodes.vectors).all(1)
        usable = nodes[finite & (nodes.statuses == Status.trained) & nodes.vectors.any(1)]
        total += usable.unit_vectors.sum(0, np.float64)
        count += len(usable)
        not_finite += int((~finite).sum())
    spread = 1 - float(np.sum((total / count) ** 2)) if count else 0.0
    return [
        Check(
            subject=model,
            measure="not_finite",
            observed=not_finite,
            rule="Every vector is finite",
            passed=not not_finite,
        ),
        Check(
            subject=model,
            measure="spread",
            observed=round(spread, 6),
            rule=f"The vectors have not collapsed: their spread is at least {_MIN_SPREAD:g}",
            passed=spread >= _MIN_SPREAD or (None if 0 < count < _MIN_NODES_FOR_SPREAD else False),
        ),
    ]


def _score_links(run: Run, model: str, way: Direction) -> dict[str, Any]:
    manifest = previous_version(run, model)
    previous, k = previous_dataset(run, manifest), run.config.evaluate.k
    target = run.config.holdout.target_on(run.config.models[model], way.relation)
    found: dict[str, Any] = {
        "relation": way.relation,
        "target": None if target.event is None else target.title(run.config.edges),
        "k": k,
        "cases": 0,
        "users": 0,
        "published_model_saw_held_out": run.config.refits,
    }
    if learnt_from_previous(run, model) and not previous:
        return found  # there is no telling which edges the parent trained on
    by_type = run.config.models[model].inputs().edge_types
    find_cases = partial(held_out_edges, run, way, previous, target=target, with_hubs=by_type)
    cases, min_cases = find_cases(), run.config.thresholds_of(model).cases_needed
    if cases.num_trained_on and len(cases) < min_cases and not learnt_from_previous(run, model):
        # Too few are new to both. This model has seen none of the others, so it is measured alone.
        found["too_few_to_compare"], cases = len(cases), find_cases(only_new=False)
        previous = None
    found |= {"cases": len(cases), "users": len(cases.src_ids.unique()), "left_out_as_trained_on": cases.num_trained_on}
    models: dict[str, StoredModel] = {"model": TrainedModel(run, model), "popularity": Popularity(run, model)}
    if previous and (before := previous_model(run, manifest, model)) and set(cases.direction[2:]) <= set(before.types):
        found["previous_version"], models["previous"] = run.plan.previous, before
    if by_type and len(cases):
        facts = as_facts(run, cases)
        return found | {"cases": len(facts[0])} | {name: score_facts(each, facts, k) for name, each in models.items()}
    return found | {name: score_links(each, cases, k) for name, each in models.items() if len(cases)}


def _check_links(model: str, found: dict[str, Any], gates: Evaluate) -> list[Check]:
    own, enough = found.get("model", {}), is_enough(found, gates.cases_needed)
    checks = [
        _at_least(model, name, own, limit, enough)
        for name in ("matched_auc", "auc", "recall", "mrr")
        if (limit := getattr(gates, f"min_{name}")) is not None
    ]
    before = found.get("previous", {}).get("recall")
    if gates.max_recall_drop is not None and (before or "too_few_to_compare" in found):
        drop = round(1 - own["recall"] / before, 4) if before else None
        rule = f"recall is at most {gates.max_recall_drop * 100:g}% below the last version's (evaluate.max_recall_drop)"
        passed = drop <= gates.max_recall_drop if enough and drop is not None else None
        checks.append(Check(subject=model, measure="recall_drop", observed=drop, rule=rule, passed=passed))
    return checks


def _at_least(model: str, name: str, found: dict[str, Any], limit: float, enough: bool) -> Check:
    rule = f"{name} is at least {limit:g} (evaluate.min_{name})"
    return Check(
        subject=model,
        measure=name,
        observed=found.get(name),
        rule=rule,
        passed=found[name] >= limit if enough else None,
    )
