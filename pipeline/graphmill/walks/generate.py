"""The walks stage: each Spark task samples and stores some of the parts."""

import logging
import math
from pathlib import Path

import numpy as np

from graphmill.dataset.view import Dataset
from graphmill.errors import InputError
from graphmill.runtime import progress
from graphmill.runtime.arrays import Array
from graphmill.spark.jobs import task_name
from graphmill.spark.session import LazySpark
from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray, Visits, Walks
from graphmill.store.parts import write_array
from graphmill.store.records import Record
from graphmill.store.run import Run
from graphmill.walks.arcs import Arcs
from graphmill.walks.examples import generate_examples
from graphmill.walks.kernels import PADDING
from graphmill.walks.routes import Route, make_routes
from graphmill.walks.sampler import Sampler
from graphmill.walks.shuffle.budget import needs_shuffles, walk_budget
from graphmill.walks.shuffle.job import sample_by_shuffles
from graphmill.walks.visits import count_rows

log = logging.getLogger(__name__)

NODES_PER_PART = 1 << 22
VISITS_PER_COUNT = 8


class _Written(Record):
    walks: StoredArray
    visits: list[Visits] = []
    moved: list[int]  # for each route, the walks that took a step
    short: int


def write_feed(root: Location, stem: str, rows: Array) -> StoredArray:
    """As the trainer reads fastest: with a quick checksum, and in parts whose memory the allocator uses again."""
    return write_array(root, stem, rows, 4 * NODES_PER_PART, with_crc=True)


def generate_walks(run: Run, model_name: str, spark: LazySpark, attempt: str) -> Walks:
    samples, graph = run.config.models[model_name].inputs().samples, run.graph
    exchange = spark.exchange(Dataset.of(run).num_events)
    assert samples
    if samples.kind == "sessions":
        return generate_examples(run, model_name, samples.max_clicks, exchange, attempt)
    sampler = Sampler(samples, make_routes(run.config, samples, graph), graph, run.config.seed)
    root, graph_root, local_folder = run.walks(model_name).folder, run.dataset.folder, exchange.local_folder

    shuffled = None
    if needs_shuffles(model_name, sampler, walk_budget(run.config.spark, exchange.conf)):
        scratch = root / f"{attempt}/legs"
        with progress.part(0, 0.9, passes=sampler.length):
            shuffled = sample_by_shuffles(exchange, sampler, graph_root, scratch, NODES_PER_PART // sampler.length)

    def arcs() -> Arcs:
        return sampler.load(Path(local_folder(), f"{root.name}-{attempt}"), graph_root)

    def write(parts: list[range]) -> _Written:
        counts = np.zeros(shape, np.uint32) if is_counted else None
        stored, moved, short = [], np.zeros(len(sampler.routes), int), 0
        for places in parts:
            walks, routes = shuffled.read(places) if shuffled else sampler.sample(arcs(), places.start, places.stop)
            stored.append(write_feed(root, f"{attempt}/walks-{places.start:012d}-{task_name()}", walks))
            last = np.array([len(route.steps) for route in sampler.routes])[routes]
            moved += np.bincount(routes[walks[:, 1] != PADDING], minlength=len(moved))
            short += int((walks[np.arange(len(walks)), last] == PADDING).sum())
            if counts is not None:
                count_rows(walks, counts)
        stem = f"{attempt}/visits-{parts[0].start:012d}-{task_name()}"
        visits = (
            [] if counts is None else [Visits(num_walks=sum(map(len, parts)), counts=write_feed(root, stem, counts))]
        )
        return _Written(walks=StoredArray.joined(stored), visits=visits, moved=moved.tolist(), short=short)

    if shuffled:
        per_epoch = shuffled.per_epoch
    elif samples.kind == "edges":
        # Only a look at the arcs tells how many of them two relations have in common.
        per_epoch = exchange.call(lambda: len(arcs().neighbors), int)
    else:
        per_epoch = samples.walks_per_node * sum(route.num_starts for route in sampler.routes)
    count, step = sampler.count(per_epoch), NODES_PER_PART // sampler.length
    parts = [range(start, min(start + step, count)) for start in range(0, count, step)]
    # A task takes so many parts that its counts are small beside them, unless that would leave cores idle.
    shape, cores = (graph.num_nodes, 1 + (samples.kind == "edges")), exchange.num_cores
    num_tables = count * sampler.length // math.prod(shape)
    is_counted = not shuffled and num_tables >= min(cores, len(parts))
    num_tasks = min(len(parts), cores * max(1, num_tables // VISITS_PER_COUNT // cores)) if is_counted else len(parts)
    tasks = [parts[len(parts) * task // num_tasks : len(parts) * (task + 1) // num_tasks] for task in range(num_tasks)]
    with progress.part(0.9 if shuffled else 0, 1):
        written = exchange.for_each(tasks, write, _Written)
    if shuffled:
        shuffled.discard()

    if run.view != "inner":  # which lacks a relation that has been logged only lately
        _require_pairs(model_name, sampler.routes, written)
    if short := sum(each.short for each in written):
        log.info('%.1f%% of the walks of model "%s" met a dead end', 100 * short / count, model_name)
    walks, visits = StoredArray.joined([each.walks for each in written]), [v for each in written for v in each.visits]
    return Walks(walks=walks, per_epoch=per_epoch, short=short, visits=visits)


def _require_pairs(model_name: str, routes: list[Route], written: list[_Written]) -> None:
    for number, route in enumerate(routes):
        if not any(each.moved[number] for each in written):
            raise InputError(
                f"models.{model_name}: no walk along {route.name} takes a step, so it has no pairs to train on.\n"
                "Check that its first relation has edges, or remove it."
            )
