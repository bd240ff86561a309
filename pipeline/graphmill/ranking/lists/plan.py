"""The stage before the export: what all export shards need for a model's lists, and what the reader does."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from graphmill.config.sessions import USER
from graphmill.config.topk import FEW_USERS, TopK
from graphmill.dataset.view import Dataset
from graphmill.ranking.baselines import read_fallback
from graphmill.ranking.edge_types import scorer_of_list
from graphmill.ranking.lists.allocation import allocate
from graphmill.ranking.lists.from_catalogue import read_rules
from graphmill.ranking.lists.index import build_indexes, build_member_indexes
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.new_items import NewItemSlots, count_users
from graphmill.ranking.lists.queries import banned_pairs, has_dislikes, met_pairs, owner_type
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.lists.samples import sample_queries
from graphmill.ranking.lists.sessions import read_batch, session_batches
from graphmill.ranking.lists.tables import ListExporter
from graphmill.ranking.stored import TrainedModel
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array, split_keys
from graphmill.store.chunks import chunk_rows, chunks_of, spans_of
from graphmill.store.outputs import Allocation, ListPlan, StoredArray
from graphmill.store.run import Run
from graphmill.store.weights import write_rows, write_weights

_OWNERS = 5000  # on whom the exposure of new items is evened out


def plan_lists(run: Run, name: str, attempt: str) -> ListPlan:
    lists = run.config.models[name].topk
    plan = ListPlan(
        indexes=build_indexes(run, name, attempt),
        member_indexes=build_member_indexes(run, name, attempt),
        rules={each: _store_rules(run, name, each, f"{attempt}/{each}/rules") for each in lists},
    )
    limited = (each for each in lists if lists[each].max_lists)
    allocations = {each: _allocate(run, name, each, plan, f"{attempt}/{each}/allocation") for each in limited}
    return plan.model_copy(update={"allocations": allocations})


def _store_rules(run: Run, name: str, list_name: str, folder: str) -> dict[str, StoredArray]:
    algorithm, dataset, root = run.config.models[name], Dataset.of(run), run.list_plan(name).folder
    settings = algorithm.topk[list_name]
    rules = read_rules(run, settings)
    arrays: dict[str, Any] = rules.arrays()
    if settings.fallback:
        arrays["popularity"] = read_fallback(run, name, list_name)
    if settings.new_items:
        arrays["new_items"] = _factors_of_new_items(run, name, list_name, rules)
    stored = write_weights(root, folder, arrays)
    if not (owners := owner_type(dataset, algorithm, settings)):
        return stored
    if algorithm.lists_next_items(settings):
        settings = TopK.model_validate({"from": USER, "to": settings.to})
    shape = dataset.counts[owners], dataset.counts[settings.to]
    if settings.exclude or has_dislikes(dataset, owners, settings.to):
        stored |= write_rows(
            root, folder, "banned", shape, _rows(run, owners, partial(banned_pairs, dataset, settings))
        )
    if settings.only:
        pairs = partial(met_pairs, dataset, settings, settings.only)
        stored |= write_rows(root, folder, "only", shape, _rows(run, owners, pairs))
    return stored


def _rows(run: Run, kind: str, pairs_of: Callable[[Array], Array]) -> Iterator[tuple[Array, Array]]:
    """For some owners at a time, how many pairs each has and the targets of those."""
    for chunk in chunks_of(run, run.graph.type_named(kind)):
        for span in spans_of(run, chunk):
            places, targets = split_keys(pairs_of(np.arange(chunk.start, chunk.stop)[span]))
            yield np.bincount(places, minlength=span.stop - span.start), targets


def _factors_of_new_items(run: Run, name: str, list_name: str, rules: Rules) -> Array:
    algorithm = run.config.models[name]
    settings = algorithm.topk[list_name]
    model, users = TrainedModel(run, name, settings.metric), count_users(Dataset.of(run), algorithm, settings)
    is_new = (users < FEW_USERS) & rules.allows(np.arange(len(users)))
    factors: Array = (is_new / (1 + users) ** 2).astype(np.float32)  # an item that has begun to sell needs less help
    if not (factors.any() and (sample := sample_queries(model, list_name, _OWNERS))):
        return factors
    maker = ListMaker(
        settings, rules, Source(scorer_of_list(model.scorer, settings), partial(model.listable, settings.to))
    )
    return NewItemSlots(maker, factors).balanced_factors(sample)


def _allocate(run: Run, name: str, list_name: str, plan: ListPlan, folder: str) -> Allocation:
    algorithm, counts = run.config.models[name], Dataset.of(run).counts
    settings = algorithm.topk[list_name]
    model = TrainedModel(run, name, settings.metric)
    exporter, by_session = ListExporter(model, list_name, plan), algorithm.lists_next_items(settings)
    sessions = [each for each in session_batches(run) if (each.model, each.name) == (name, list_name)]
    is_served = np.zeros(len(sessions) * chunk_rows(run) if by_session else counts[settings.from_], bool)

    def owners() -> Iterator[tuple[Array, Queries]]:
        for batch in sessions:
            ids, clicks = read_batch(run, batch)
            yield exporter.session_numbers(batch, len(ids)), exporter.session_queries(ids, clicks)
        for chunk in () if by_session else chunks_of(run, run.graph.type_named(settings.from_)):
            nodes = model.nodes(chunk)
            for queries in (exporter.node_queries(nodes[span]) for span in spans_of(run, chunk)):
                yield queries.nodes.indices, queries

    def batches() -> Iterator[tuple[Array, Queries]]:
        for numbers, queries in owners():
            is_served[numbers] = True
            yield numbers, queries

    arrays = allocate(exporter.maker, batches, len(is_served), counts[settings.to])
    lengths = np.diff(arrays["lists"].indptr)[is_served]
    return Allocation(
        arrays=write_weights(run.list_plan(name).folder, folder, arrays),
        num_lists=len(lengths),
        num_short=int(np.count_nonzero(lengths < settings.k)),
        num_entries=int(lengths.sum()),
    )
