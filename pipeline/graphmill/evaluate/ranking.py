"""Recall@K, MRR and AUC of held-out edges, against every node of the target type, a chunk at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from graphmill.config.models import Metric
from graphmill.evaluate.holdout import HeldOutEdges
from graphmill.ranking.topk import scaled
from graphmill.reader import Embeddings
from graphmill.store.chunks import chunks_of, read_chunk_ids, read_degrees, read_vectors
from graphmill.store.parts import Array, as_matrix, indices_in
from graphmill.store.run import Run

_BLOCK = 256

# Yields a type's nodes as (IDs, vectors). A pair's score is the dot product.
Table = Callable[[str], Iterator[tuple[pa.Array, Array]]]


def trained_table(run: Run, model: str) -> Table:
    def read(kind: str) -> Iterator[tuple[pa.Array, Array]]:
        for chunk in chunks_of(run, run.graph.output.type_named(kind)):
            yield (
                read_chunk_ids(run, chunk),
                scaled(read_vectors(run, model, chunk)[0], run.config.models[model].metric),
            )

    return read


def popularity_table(run: Run) -> Table:
    """One positive number for each node, so that every source ranks the targets by their degree."""

    def read(kind: str) -> Iterator[tuple[pa.Array, Array]]:
        for chunk in chunks_of(run, run.graph.output.type_named(kind)):
            yield read_chunk_ids(run, chunk), 1.0 + read_degrees(run.graph.folder, chunk)[:, None]

    return read


def published_table(embeddings: Embeddings, metric: Metric) -> Table:
    def read(kind: str) -> Iterator[tuple[pa.Array, Array]]:
        for part in embeddings.parts(kind):
            yield part["id"], scaled(as_matrix(part["vector"]), metric)

    return read


def _look_up(table: Table, kind: str, ids: pa.Array) -> Array:
    """A node that the table lacks gets zeros."""
    found: Array | None = None
    for its_ids, vectors in table(kind):
        found = np.zeros((len(ids), vectors.shape[1]), vectors.dtype) if found is None else found
        places = indices_in(ids, its_ids)
        found[places >= 0] = vectors[places[places >= 0]]
    assert found is not None
    return found


def score_links(table: Table, cases: HeldOutEdges, k: int) -> dict[str, float]:
    """A source's known targets, and the source itself, do not compete. Ties count half."""
    src_type, dst_type = cases.direction[2:]
    queries, answers = _look_up(table, src_type, cases.src_ids), _look_up(table, dst_type, cases.dst_ids)
    own = (queries * answers).sum(1, keepdims=True)
    rank, rivals = np.zeros(len(cases)), np.zeros(len(cases))
    for ids, vectors in table(dst_type):
        known, answer = indices_in(cases.known_ids, ids), indices_in(cases.dst_ids, ids)
        itself = indices_in(cases.src_ids, ids) if src_type == dst_type else answer
        for start in range(0, len(cases), _BLOCK):
            block = slice(start, start + _BLOCK)
            scores = queries[block] @ vectors.T
            for case, row in enumerate(scores, start):
                columns = np.append(known[cases.known[case]], (answer[case], itself[case]))
                row[columns[columns >= 0]] = -np.inf
            rank[block] += count_wins(scores, own[block])
            rivals[block] += np.count_nonzero(scores > -np.inf, axis=1)
    # A node without a vector can be neither served nor recommended.
    served = queries.any(1) & answers.any(1)
    # The other cases' targets are as popular as a case's own, so degree alone scores 0.5 here.
    matched = [
        count_wins(queries[start : start + _BLOCK] @ answers.T, own[start : start + _BLOCK])
        for start in range(0, len(cases), _BLOCK)
    ]
    measures = {
        "recall": served & (rank < k),
        "mrr": served / (1 + rank),
        "auc": np.where(served, 1 - rank / np.maximum(rivals, 1), 0.5),
        "matched_auc": np.where(served, 1 - np.concatenate(matched) / len(cases), 0.5),
    }
    return {name: round(float(values.mean()), 4) for name, values in measures.items()}


def count_wins(scores: Array, own: Array) -> Array:
    wins: Array = (np.count_nonzero(scores > own, axis=1) + np.count_nonzero(scores >= own, axis=1)) / 2
    return wins
