"""faiss indexes for the lists that are too large to search exactly.

An index is inverted lists over shared centroids, cut into files of bounded size. A node's label in it is its
`index`, so a version's `nodes` folder is the ID map.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.errors import InputError, require_extra
from graphmill.ranking.edge_types import scorer_of_list
from graphmill.ranking.lists.from_catalogue import read_rules
from graphmill.ranking.lists.queries import make_queries
from graphmill.ranking.scorers import Nodes, Scorer, VectorScorer
from graphmill.ranking.stored import TrainedModel
from graphmill.ranking.topk import Queries, TopKResult, search_exactly
from graphmill.runtime import progress
from graphmill.runtime.arrays import Array, is_among, pair_keys
from graphmill.store.chunks import spread
from graphmill.store.location import Location
from graphmill.store.outputs import Index, ListPlan
from graphmill.store.records import StoredFile, read_file, write_file
from graphmill.store.run import Run

MAX_EXACT_SCORES = 10**10  # queries x targets: about a minute of two cores
WANTED_RECALL = 0.97
FILE_BYTES = 128 << 20
_SAMPLE = 1000
_POINTS_PER_CENTROID = 40
_RESULTS_PER_CALL = 1 << 22


IndexSearch = Callable[[Queries], TopKResult]


@runtime_checkable
class _HasMembers(Protocol):
    """A scorer that ranks what other models propose."""

    def member_depth(self) -> int: ...

    def with_indexes(self, searches: Mapping[str, IndexSearch], type: str) -> Scorer:
        """A scorer whose members of these names propose nodes of this type through an index."""


class _AllowedNodes(TrainedModel):
    """An index holds only the nodes that meet the list's `where`."""

    def __init__(self, run: Run, name: str, settings: TopK) -> None:
        super().__init__(run, name, settings.metric)
        self._allowed = read_rules(run, settings).allowed

    def listable(self, type: str) -> Iterator[Nodes]:
        parts, allowed = super().listable(type), self._allowed
        return parts if allowed is None else filter(len, (part[allowed[part.indices]] for part in parts))


def _wants_index(run: Run, settings: TopK) -> bool:
    num_scores = run.graph.type_named(settings.from_).count * run.graph.type_named(settings.to).count
    return settings.method == "faiss" or (settings.method == "auto" and num_scores > MAX_EXACT_SCORES)


def build_indexes(run: Run, name: str, attempt: str) -> dict[str, Index]:
    algorithm, root, indexes = run.config.models[name], run.list_plan(name).folder, {}
    for list_name, settings in algorithm.topk.items():
        if algorithm.lists_next_items(settings) or not algorithm.vector_dim:
            continue
        model = _AllowedNodes(run, name, settings)
        if not isinstance(scorer := scorer_of_list(model.scorer, settings), VectorScorer):
            if settings.method == "faiss" or settings.publish_index:
                raise InputError(
                    f"models.{name}.topk.{list_name}: faiss cannot give this model's scores. Use method: exact."
                )
        elif (settings.publish_index or _wants_index(run, settings)) and next(model.listable(settings.to), None):
            progress.report(0, f"indexing for {list_name}")
            indexes[list_name] = _build(model, scorer, settings, root, f"{attempt}/{list_name}")
    return indexes


def build_member_indexes(run: Run, name: str, attempt: str) -> dict[str, dict[str, Index]]:
    """By list and by member, for the members with vectors."""
    algorithm, root, indexes = run.config.models[name], run.list_plan(name).folder, dict[str, dict[str, Index]]()
    for list_name, settings in algorithm.topk.items():
        way = run.config.holdout.way_of_list(algorithm, settings)
        if not (way and way.src_type == settings.from_ and _wants_index(run, settings)):
            continue  # members only propose items for users
        for member in algorithm.inputs().members:
            scorer = TrainedModel(run, name).scorer
            assert isinstance(scorer, _HasMembers)
            own = settings.model_copy(update={"k": scorer.member_depth(), "metric": run.config.models[member].metric})
            model = _AllowedNodes(run, member, own)
            if isinstance(model.scorer, VectorScorer) and next(model.listable(settings.to), None):
                progress.report(0, f"indexing {member} for {list_name}")
                built = _build(model, model.scorer, own, root, f"{attempt}/{list_name}/{member}")
                indexes.setdefault(list_name, {})[member] = built
    return indexes


def with_member_indexes(model: TrainedModel, list_name: str, plan: ListPlan) -> Scorer:
    """The model's scorer for one list."""
    run, scorer, stage = model.run, model.scorer, model.run.list_plan(model.name)
    if not (isinstance(scorer, _HasMembers) and (indexes := plan.member_indexes.get(list_name))):
        return scorer_of_list(scorer, run.config.models[model.name].topk[list_name])
    searches = {
        member: partial(
            _search_parts,
            VectorScorer(run.config.models[member].metric),
            list(_read_parts(stage.folder, index)),  # which are kept, since each block of users searches them
            scorer.member_depth(),
        )
        for member, index in indexes.items()
    }
    return scorer.with_indexes(searches, run.config.models[model.name].topk[list_name].to)


def _build(model: TrainedModel, scorer: VectorScorer, settings: TopK, root: Location, folder: str) -> Index:
    require_extra("faiss", "faiss")
    import faiss

    count = model.run.graph.type_named(settings.to).count
    dim = model.run.config.models[model.name].vector_dim
    num_centroids = min(2 * math.isqrt(count), FILE_BYTES // 8 // (4 * dim))
    stride = max(1, count // (num_centroids * _POINTS_PER_CENTROID))
    sample = np.concatenate([vectors[::stride].copy() for _, vectors in _targets(model, scorer, settings)])
    num_centroids = max(1, min(num_centroids, len(sample) // _POINTS_PER_CENTROID))
    index: Any = faiss.index_factory(dim, f"IVF{num_centroids},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = 1
    index.train(sample)

    # Half of a sample of the queries chooses how many centroids to probe, and the other half measures the result.
    tuning, checking = _sample_queries(model, settings)
    num_probes = index.nprobe = _probes_needed(model, scorer, settings, index, tuning)
    files: list[StoredFile] = []
    for full in _fill(index, _targets(model, scorer, settings)):
        files.append(write_file(root, f"{folder}/part-{len(files):05d}.faiss", faiss.serialize_index(full).data))
    built = Index(files=files, num_probes=num_probes, recall=None)
    exact = search_exactly(scorer, checking, model.listable(settings.to), settings.k)
    found = search_index(scorer, checking, root, built, settings.k)
    hits = sum(
        np.isin(wanted[filled], got).sum()
        for wanted, filled, got in zip(exact.indices, exact.filled, found.indices, strict=True)
    )
    return built.model_copy(
        update={"recall": round(float(hits / exact.filled.sum()), 4) if exact.filled.any() else None}
    )


def _fill(index: Any, targets: Iterator[tuple[Array, Array]]) -> Iterator[Any]:
    """Yield the index each time that it is full, and then empty it. It keeps its centroids."""
    for indices, vectors in targets:
        index.add_with_ids(vectors, indices)
        if index.ntotal * (4 * index.d + 8) >= FILE_BYTES:
            yield index
            index.reset()
    if index.ntotal:
        yield index


def _sample_queries(model: TrainedModel, settings: TopK) -> tuple[Queries, Queries]:
    dataset = Dataset.of(model.run)
    sample = model.at(settings.from_, spread(dataset.counts[settings.from_], _SAMPLE))
    nodes = sample[sample.known]
    return make_queries(dataset, settings, nodes[::2]), make_queries(dataset, settings, nodes[1::2])


def _targets(model: TrainedModel, scorer: VectorScorer, settings: TopK) -> Iterator[tuple[Array, Array]]:
    return ((part.indices, scorer.vectors(part)) for part in model.listable(settings.to))


def _probes_needed(model: TrainedModel, scorer: VectorScorer, settings: TopK, index: Any, queries: Queries) -> int:
    """How far down a query's ranking of the centroids its true neighbours lie."""
    exact = search_exactly(scorer, queries, model.listable(settings.to), settings.k)
    if not exact.filled.any():
        return int(index.nlist)
    centroids = np.zeros_like(exact.indices)
    for indices, vectors in _targets(model, scorer, settings):
        if (here := exact.filled & np.isin(exact.indices, indices)).any():
            centroids[here] = index.quantizer.assign(vectors[np.searchsorted(indices, exact.indices[here])], 1)[:, 0]
    ranking = index.quantizer.assign(scorer.query_vectors(queries.nodes), index.nlist).argsort(1)
    return 1 + int(np.quantile(np.take_along_axis(ranking, centroids, 1)[exact.filled], WANTED_RECALL, method="higher"))


def search_index(scorer: VectorScorer, queries: Queries, root: Location, index: Index, k: int) -> TopKResult:
    return _search_parts(scorer, _read_parts(root, index), k, queries)


def _read_parts(root: Location, index: Index) -> Iterator[Any]:
    require_extra("faiss", "faiss")
    import faiss

    return (faiss.deserialize_index(np.frombuffer(read_file(root, file), np.uint8)) for file in index.files)


def _search_parts(scorer: VectorScorer, parts: Iterable[Any], k: int, queries: Queries) -> TopKResult:
    best, vectors = TopKResult(len(queries.nodes), k), scorer.query_vectors(queries.nodes)
    # A query asks for as many more as it has bans. Rounding that up lets queries be searched together.
    depths = k + (2 ** np.ceil(np.log2(1 + queries.num_banned()))).astype(np.int64) - 1
    for part in parts:
        for depth in np.unique(depths).tolist():
            group, depth = np.flatnonzero(depths == depth), min(depth, part.ntotal)
            for places in np.array_split(group, math.ceil(len(group) * depth / _RESULTS_PER_CALL)):
                scores, indices = part.search(vectors[places], depth)
                keys = pair_keys(places[:, None], indices)
                best.offer(places, np.where((indices < 0) | is_among(keys, queries.banned), -np.inf, scores), indices)
    return best
