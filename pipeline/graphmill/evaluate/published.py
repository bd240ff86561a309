"""The compare stage: a sample of the lists that are about to be published, beside those of recent versions.

It needs no test cases, and it sees the refit, the index, the rules and the fallback.
"""

import datetime as dt
from typing import Any

import numpy as np

from graphmill.config.topk import FEW_USERS, TopK
from graphmill.dataset.view import Dataset
from graphmill.evaluate.bursts import degrees_in
from graphmill.evaluate.history import History
from graphmill.evaluate.live import Live, live_version
from graphmill.evaluate.reach_gates import check_reach
from graphmill.evaluate.signal_gates import Figures
from graphmill.ranking.lists.new_items import count_users
from graphmill.ranking.lists.samples import active_nodes, sample_queries
from graphmill.ranking.lists.tables import ListExporter
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime.arrays import Array
from graphmill.store.outputs import Check, Evaluated
from graphmill.store.run import Run

_OWNERS = 1000


def compare_with_live(run: Run, model: str, attempt: str = "") -> Evaluated:
    history = History(run, model, before=run.plan.date + dt.timedelta(1))  # a rerun also follows its own date
    live, accepted = live_version(run, model), run.config.thresholds_of(model).accept
    figures, checks = {}, list[Check]()
    for name, settings in run.config.models[model].topk.items():
        if today := _measure(run, model, name, live):
            figures[name] = today
            earlier = history.like(today, ("published_lists", name), "from", "to")
            if not earlier and live and "kept" in today:
                earlier = [_measure_live(run, name, settings, live, today["room"])]
            if earlier:
                checks += check_reach(model, name, settings, today, earlier)
    checks = [check for check in checks if check.measure not in accepted]
    return Evaluated(metrics={"published_lists": figures}, checks=checks)


def _measure(run: Run, model: str, name: str, live: Live | None) -> Figures | None:
    dataset, settings = Dataset.of(run), run.config.models[model].topk[name]
    stored = TrainedModel(run, model, settings.metric)
    if not (queries := sample_queries(stored, name, _OWNERS)):
        return None
    exporter, by_session = ListExporter(stored, name), run.config.models[model].lists_next_items(settings)
    queries, maker = exporter.maker.rules.with_groups(queries), exporter.maker
    lists, num_own = maker.with_rules(maker.rules.unsteered()).rank(queries)  # so that a promotion stops no run
    distinct = len(np.unique(lists.indices[lists.filled]))
    room = min(lists.indices.size, max(int(np.count_nonzero(dataset.degrees(settings.to))), 1))
    found = {
        "from": settings.from_,
        "to": settings.to,
        "owners": len(num_own),
        "not_empty": round(float(lists.filled[:, 0].mean()), 4),
        "not_all_fallback": round(float((num_own > 0).mean()), 4),
        "distinct": distinct,
        "room": room,  # the most that it could be
        "coverage": round(distinct / room, 6),
    }
    if live and live.has_list(name, settings) and not by_session:
        found |= _owners_kept(run, model, settings, live)
    if allocation := run.list_plan(model).output.allocations.get(name):
        found["max_lists"] = allocation.model_dump(exclude={"arrays"})
    if slots := exporter.new_items:  # which the gates leave out, since they would hide a model that has failed
        lists, _ = slots.fill(queries, lists, num_own)
        found["new_items"] = _how_new_items_fare(run, model, settings, slots.items, lists.indices[lists.filled], live)
    return found


def _measure_live(run: Run, name: str, settings: TopK, live: Live, room: int) -> Figures:
    """From its files, where it has recorded no figures. Those do not tell which entries are the fallback's."""
    dataset = Dataset.of(run)
    entries = live.entries(name, settings, dataset, active_nodes(dataset, settings.from_, _OWNERS))
    distinct, not_empty = len(np.unique(entries[entries >= 0])), float((entries >= 0).any(1).mean())
    return {"not_empty": not_empty, "not_all_fallback": 0, "distinct": distinct, "coverage": distinct / room}


def _how_new_items_fare(
    run: Run, model: str, settings: TopK, items: Array, entries: Array, live: Live | None
) -> Figures:
    """Their part in the sampled lists, and what has become of the items that were new in the live version."""
    dataset, algorithm, shown = Dataset.of(run), run.config.models[model], entries[np.isin(entries, items)]
    found = {
        "items": len(items),
        "shown": len(np.unique(shown)),
        "share": round(len(shown) / max(len(entries), 1), 4),
        "most_often": int(np.bincount(shown).max(initial=0)),
    }
    if not (live and settings.to in live.dataset.counts):
        return found
    before = count_users(live.dataset, algorithm, settings)
    were_new = np.flatnonzero(before < FEW_USERS)
    places = dataset.indices(settings.to, live.dataset.ids(settings.to, were_new))
    now = np.append(count_users(dataset, algorithm, settings), 0)[places]
    gains = {"gained_users": int((now > before[were_new]).sum()), "no_longer_new": int((now >= FEW_USERS).sum())}
    return found | {"were_new": len(were_new), **gains}


def _owners_kept(run: Run, model: str, settings: TopK, live: Live) -> dict[str, Any]:
    """The share of the live version's owners that are still there, and what that depends on."""
    owners, way = (
        active_nodes(live.dataset, settings.from_, _OWNERS),
        run.config.holdout.way_of_list(run.config.models[model], settings),
    )
    if not (way and len(owners)):
        return {}
    is_kept = degrees_in(Dataset.of(run), live.dataset, settings.from_, owners) > 0
    now, before = (
        run.validate.output.counts[way.relation].by_day,
        (live.manifest.window_rows or {}).get(way.relation, {}),
    )
    total = sum(before.values())
    return {
        "age": (run.plan.date - live.date).days,
        "live_owners": len(owners),
        "kept": round(float(is_kept.mean()), 4),
        "rows_kept": round(sum(rows for day, rows in before.items() if day in now) / total, 4) if total else 1,
        "growth": round(sum(now.values()) / total, 4) if total else 1,
    }
