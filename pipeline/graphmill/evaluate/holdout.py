"""The held-out edges on which a model may fairly be scored."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphmill.config import registry
from graphmill.config.edges import Direction
from graphmill.config.target import Target
from graphmill.dataset.edge_source import event_worth
from graphmill.dataset.sharding import draws_of
from graphmill.dataset.view import Dataset
from graphmill.evaluate.bursts import find_bursts
from graphmill.ranking.stored import VersionModel
from graphmill.runtime.arrays import Array, pair_keys, places_in_runs, split_keys
from graphmill.store.csr import arcs_from, read_arcs
from graphmill.store.manifest import VersionManifest
from graphmill.store.run import Run

MAX_CASES = 5000
_EDGES_READ = 2_000_000
_MAX_CASES_OF_ONE = 20  # source, so that no busy account decides a gate


@dataclass(frozen=True)
class HeldOutEdges:
    """Each case asks for the target of one held-out edge, given its source."""

    direction: Direction
    src_ids: pa.Array
    dst_ids: pa.Array
    known_ids: pa.Array  # every target that some source has in the graph already
    known: list[Array]  # for each case: its source's, as places in `known_ids`
    later_ids: pa.Array  # the targets that only the refit has, which do not compete
    num_trained_on: int  # held-out edges left out because the previous version trained on them
    edge_types: list[str] | None = None  # of each case, where it is a fact

    def __len__(self) -> int:
        return len(self.src_ids)


def previous_version(run: Run, model: str) -> VersionManifest | None:
    """The version to compare with, unless it has been lost or damaged since the run was planned."""
    version = run.plan.previous
    return run.versions.usable(version, (f"{model}/embeddings/", f"{model}/state/")) if version else None


def learnt_from_previous(run: Run, model: str) -> bool:
    """Whether it, or a model that it builds on, started from the previous version, and so may know its edges."""
    others = run.config.models[model].inputs().models
    return bool(run.parent_of(model)) or any(learnt_from_previous(run, name) for name in others)


def previous_model(run: Run, previous: VersionManifest | None, model: str) -> VersionModel | None:
    """Its model of that name, unless the algorithm that it had then is no longer installed."""
    if previous and model in previous.models and previous.models[model].algorithm in registry.names():
        return VersionModel(run.versions.folder(previous.version), previous, model)
    return None


def previous_dataset(run: Run, previous: VersionManifest | None) -> Dataset | None:
    return Dataset.of_version(run.home, previous, run.config) if previous else None


def only_in_refit(run: Run, type: str) -> Array:
    """Whether each node has edges or clicks only once the held-out ones are added. It does not compete at the gate."""
    is_later: Array = (Dataset.of(run).degrees(type) == 0) & (Dataset.of(run.final).degrees(type) > 0)
    return is_later


def held_out_edges(
    run: Run,
    direction: Direction,
    previous: Dataset | None,
    only_new: bool = True,
    target: Target | None = None,
    with_hubs: bool = False,
) -> HeldOutEdges:
    """With `only_new`, without those that the previous version trained on. If the target is an event, they have it.

    Targets with very many cases are left out, unless `with_hubs` says that they are ordinary.
    """
    dataset, graph, settings = Dataset.of(run), run.graph, run.config.edges[direction.relation]
    src_type, dst_type = graph.type_named(direction.src_type), graph.type_named(direction.dst_type)
    src, dst = _sample_of_held_out(dataset, direction)
    # A symmetric edge is stored both ways, and is asked one way. Which one must not follow the degrees.
    asked = (src != dst) & (((src < dst) == ((src + dst) % 2 == 0)) | (not settings.symmetric))
    if target and target.event is not None:
        events = dataset.held_out_events(direction, np.bincount(src - src_type.first_row, minlength=src_type.count) > 0)
        events = events.only(event_worth(dataset, target, direction.relation, events) > 0)
        wanted = pair_keys(src_type.first_row + events.sources, dst_type.first_row + events.targets)
        asked &= np.isin(pair_keys(src, dst), wanted)
    keys = np.random.default_rng(dataset.seed).permutation(np.sort(pair_keys(src, dst)[asked]))
    src, dst = split_keys(keys[: 20 * MAX_CASES])
    counted = _count_before(src) < _MAX_CASES_OF_ONE
    bursts = find_bursts(dataset, previous, dst_type.name, dst[counted] - dst_type.first_row)
    counted[counted] = ~bursts.is_sudden if with_hubs else bursts.is_usual
    src, dst = src[counted][: 4 * MAX_CASES], dst[counted][: 4 * MAX_CASES]
    src_ids = dataset.ids(src_type.name, src - src_type.first_row)
    dst_ids = dataset.ids(dst_type.name, dst - dst_type.first_row)
    trained_on = np.zeros(len(src), bool)
    if previous and only_new:
        trained_on = has_edges(previous, direction[2:], src_ids, dst_ids)
    fair = np.flatnonzero(~trained_on)[:MAX_CASES]

    sources, source_of = np.unique(src[fair], return_inverse=True)
    shards = graph.shards_of(direction, graph.adjacencies, graph.pruned)
    places, targets = arcs_from(dataset.root, shards, graph.num_shards, sources)
    distinct, known = np.unique(targets, return_inverse=True)
    by_source = np.split(known, np.searchsorted(places, np.arange(1, len(sources))))
    return HeldOutEdges(
        direction=direction,
        src_ids=src_ids.take(fair),
        dst_ids=dst_ids.take(fair),
        known_ids=dataset.ids(dst_type.name, distinct - dst_type.first_row),
        known=[by_source[source] for source in source_of],
        later_ids=dataset.ids(dst_type.name, np.flatnonzero(only_in_refit(run, dst_type.name))),
        num_trained_on=int(trained_on.sum()),
    )


def _sample_of_held_out(dataset: Dataset, direction: Direction) -> tuple[Array, Array]:
    """The rows of their sources and targets. Of very many edges, it has those of some sources."""
    graph, keys = dataset.graph, [np.empty(0, np.int64)]
    shards = graph.shards_of(direction, graph.held_out)
    share = _EDGES_READ / max(sum(csr.neighbors.rows for csr in shards), 1)
    for csr in shards:
        src, dst = read_arcs(dataset.root, csr, graph.num_shards)
        keys.append(pair_keys(src, dst)[draws_of(src) < share])
    return split_keys(np.concatenate(keys))


def _count_before(values: Array) -> Array:
    """How many of the earlier values equal each."""
    order, counts = np.argsort(values, kind="stable"), np.empty(len(values), np.int64)
    counts[order] = places_in_runs(values[order])
    return counts


def has_edges(
    dataset: Dataset,
    ends: tuple[str, str],
    src_ids: pa.Array,
    dst_ids: pa.Array,
    trained_on: bool = True,
    relations: Collection[str] = (),
) -> Array:
    """Whether that dataset joins each pair of nodes, by one of the `relations` or else by any, either way round.

    Without `trained_on`, edges that were held out or pruned count too.
    """
    graph = dataset.graph
    kinds = graph.adjacencies if trained_on else [*graph.adjacencies, *graph.held_out, *graph.pruned]
    if relations:  # as `exclude` sees them
        kinds = [each for each in (*kinds, *graph.seen) if each.direction.relation in relations]
    shards = [csr for each in kinds if each.direction[2:] == ends for csr in each.shards]
    if not shards:
        return np.zeros(len(src_ids), bool)
    src_type, dst_type = map(graph.type_named, ends)
    src, dst = dataset.indices(src_type.name, src_ids), dataset.indices(dst_type.name, dst_ids)
    present, src, dst = (src >= 0) & (dst >= 0), src + src_type.first_row, dst + dst_type.first_row
    sources = np.unique(src[present])
    places, targets = arcs_from(dataset.root, shards, graph.num_shards, sources)
    joined: Array = present & np.isin(pair_keys(src, dst), pair_keys(sources[places], targets))
    return joined
