"""Recall@K, MRR and AUC of held-out edges, against every node of the target type, a chunk at a time."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.evaluate.holdout import HeldOutEdges
from graphmill.ranking.blocks import BLOCK, HOST, Device, blocks_of, score
from graphmill.ranking.edge_types import EdgeTypeScorer
from graphmill.ranking.scorers import Nodes, Scorer, VectorScorer
from graphmill.ranking.stored import StoredModel, TrainedModel
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import NodeChunk, read_degrees
from graphmill.store.outputs import Status
from graphmill.store.parts import indices_in

_UNLISTED = float(np.finfo(np.float32).min)  # the score of a pair that the model would never list
_ROUNDING = 1e-6


class Popularity(TrainedModel):
    """Each node is one positive number, so that every source ranks the targets by their degree."""

    @cached_property
    def scorer(self) -> Scorer:
        return VectorScorer("dot")

    def nodes(self, chunk: NodeChunk) -> Nodes:
        degrees = read_degrees(self.run.dataset.folder, chunk).astype(np.float32)
        statuses = np.full(len(degrees), Status.trained)
        return Nodes(chunk.type.name, np.arange(chunk.start, chunk.stop), statuses, 1 + degrees[:, None])


def score_links(model: StoredModel, cases: HeldOutEdges, k: int) -> dict[str, float]:
    """A source's known targets, and the source itself, do not compete. Ties count half."""
    src_type, dst_type = cases.direction[2:]
    found = model.look_up(src_type, cases.src_ids), model.look_up(dst_type, cases.dst_ids)
    queries, answers = (replace(each, indices=each.indices.clip(0)) for each in found)
    scorer = model.scorer
    if cases.edge_types is not None and isinstance(scorer, EdgeTypeScorer):
        queries = _along_edges(scorer, queries, cases.edge_types, cases.direction.backward)
        scorer = VectorScorer("dot")
    served = queries.known & answers.known  # a cold node can be neither served nor recommended
    own, matched_auc = _match(scorer, queries, answers, served)
    rank, candidates = np.zeros(len(cases)), np.zeros(len(cases))
    for ids, targets in model.parts(dst_type):
        known, answer = indices_in(cases.known_ids, ids), indices_in(cases.dst_ids, ids)
        itself = indices_in(cases.src_ids, ids) if src_type == dst_type else answer
        later = np.flatnonzero(indices_in(ids, cases.later_ids) >= 0)
        device, size, score_block = blocks_of(scorer, src_type, len(cases), targets, dense=True)
        for start in range(0, len(cases), size):
            block = slice(start, start + size)
            scores = _dense(score_block(queries[block]), device)
            idle = [
                np.append(known[cases.known[case]], (answer[case], itself[case])) for case in range(len(cases))[block]
            ]
            rows, columns = np.arange(len(idle)).repeat([len(each) for each in idle]), np.concatenate(idle)
            scores[device.put(rows[columns >= 0]), device.put(columns[columns >= 0])] = -np.inf
            scores[:, device.put(later)] = -np.inf
            rank[block] += count_wins(scores, own[block, None], device)
            candidates[block] += device.count(scores > -np.inf)
    listed = served & (own > _UNLISTED)
    measures = {
        "recall": listed & (rank < k),
        "mrr": listed / (1 + rank),
        "auc": np.where(served, 1 - rank / np.maximum(candidates, 1), 0.5),
        "matched_auc": np.where(served, matched_auc, 0.5),
    }
    if cases.edge_types is not None:
        measures["hits_at_10"] = listed & (rank < 10)
    return {name: round(float(values.mean()), 4) for name, values in measures.items()}


def _along_edges(scorer: EdgeTypeScorer, nodes: Nodes, edge_types: list[str], backward: bool) -> Nodes:
    """With queries in place of their vectors. One whose edge type the model has not met counts as cold."""
    places = np.array([scorer.edge_types.places.get(name, -1) for name in edge_types])
    queries = scorer.queries(nodes, 2 * places.clip(0) + backward)
    return replace(nodes, vectors=queries, statuses=np.where(places >= 0, nodes.statuses, Status.cold))


def _match(scorer: Scorer, queries: Nodes, answers: Nodes, served: Array) -> tuple[Array, float]:
    """Each case's own score, and how often it beats that of another case's target.

    Those are as popular as its own, so degree alone scores 0.5. Two targets that are both unlisted are not compared.
    """
    own, wins, pairs = np.zeros(len(queries), np.float32), 0.0, 0
    for start in range(0, len(queries), BLOCK):
        block = slice(start, start + BLOCK)
        scores = _dense(score(scorer, queries[block], answers), HOST)
        if not answers.vectors.size:  # a cold node has a zero vector, but may have no index to be scored by
            scores[:, ~answers.known] = _UNLISTED
        own[block] = scores.diagonal(start)
        scores, mine = scores[served[block]], own[block][served[block], None]
        skipped = np.count_nonzero((scores == _UNLISTED) & (mine == _UNLISTED))
        wins += scores.size - count_wins(scores, mine).sum() - skipped / 2
        pairs += scores.size - int(skipped)
    return own, wins / pairs if pairs else 0.5


def _dense(scores: Any, device: Device) -> Any:
    if sparse.issparse(scores):
        scores = scores.toarray()
        scores[scores == 0] = _UNLISTED
    return device.at_least(scores, _UNLISTED)


def count_wins(scores: Any, own: Array, device: Device = HOST) -> Array:
    """`own` comes from the CPU. A card adds in another order, so there a score that is all but equal is a tie."""
    slack = 0 if device is HOST else np.where(own > _UNLISTED, _ROUNDING * np.abs(own), np.float32(0))
    wins: Array = (device.count(scores > device.put(own + slack)) + device.count(scores >= device.put(own - slack))) / 2
    return wins
