"""Filtered ranks of held-out facts: each is asked both ways, and no other true answer competes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from graphmill.config.edges import Direction
from graphmill.dataset.facts import KIND, SOURCE, TARGET, read_facts
from graphmill.dataset.view import Dataset
from graphmill.evaluate.holdout import MAX_CASES, HeldOutEdges, only_in_refit
from graphmill.evaluate.ranking import score_links
from graphmill.ranking.stored import StoredModel
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.store.run import Run


def as_facts(run: Run, pairs: HeldOutEdges) -> list[HeldOutEdges]:
    """The facts between some held-out pairs: as questions for their targets, and then for their sources."""
    dataset, (relation, _, src_type, dst_type) = Dataset.of(run), pairs.direction
    sources, targets = _rows(dataset, src_type, pairs.src_ids), _rows(dataset, dst_type, pairs.dst_ids)
    near = _facts_near(dataset, relation, sources, targets)
    facts = near[np.isin(pair_keys(near[:, SOURCE], near[:, TARGET]), pair_keys(sources, targets))]
    facts = np.random.default_rng(dataset.seed).permutation(np.unique(facts, axis=0))[:MAX_CASES]
    names = dataset.graph.edge_types.get(relation, [relation])
    typed = replace(pairs, edge_types=[names[kind] for kind in facts[:, KIND]])
    backward = Direction(relation, True, dst_type, src_type)
    return [
        _asked(run, typed, facts, near),
        _asked(run, replace(typed, direction=backward), facts[:, ::-1], near[:, ::-1]),
    ]


def score_facts(model: StoredModel, both_ways: list[HeldOutEdges], k: int) -> dict[str, float]:
    forward, backward = (score_links(model, cases, k) for cases in both_ways)
    return {name: round((forward[name] + backward[name]) / 2, 4) for name in forward}


def _rows(dataset: Dataset, type: str, ids: pa.Array) -> Array:
    return dataset.graph.type_named(type).first_row + dataset.indices(type, ids)


def _facts_near(dataset: Dataset, relation: str, sources: Array, targets: Array) -> Array:
    """All that have one of these sources, or one of these targets."""
    graph, found = dataset.graph, []
    for shard in dataset.event_shards(relation):
        facts = read_facts(dataset.root, shard, graph.num_shards, relation in graph.edge_types)
        found.append(facts[np.isin(facts[:, SOURCE], sources) | np.isin(facts[:, TARGET], targets)])
    return np.concatenate(found)


def _asked(run: Run, cases: HeldOutEdges, facts: Array, true_facts: Array) -> HeldOutEdges:
    dataset = Dataset.of(run)
    asking, answering = map(dataset.graph.type_named, cases.direction[2:])
    questions, true_questions = (pair_keys(each[:, SOURCE], each[:, KIND]) for each in (facts, true_facts))
    distinct, question_of = np.unique(questions, return_inverse=True)
    is_asked = np.isin(true_questions, distinct)
    keys = pair_keys(np.searchsorted(distinct, true_questions[is_asked]), true_facts[is_asked, TARGET])
    places, answers = split_keys(np.sort(keys))
    known_rows, known = np.unique(answers, return_inverse=True)
    by_question = np.split(known, np.searchsorted(places, np.arange(1, len(distinct))))
    return replace(
        cases,
        src_ids=dataset.ids(asking.name, facts[:, SOURCE] - asking.first_row),
        dst_ids=dataset.ids(answering.name, facts[:, TARGET] - answering.first_row),
        known_ids=dataset.ids(answering.name, known_rows - answering.first_row),
        known=[by_question[each] for each in question_of],
        later_ids=dataset.ids(answering.name, np.flatnonzero(only_in_refit(run, answering.name))),
    )
