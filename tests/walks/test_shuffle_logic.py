"""Walks by shuffles against the mapped graph's, with the exchange's tasks run in this process."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from graphmill.config.loader import make_config
from graphmill.config.schema import Spark as SparkSettings
from graphmill.errors import InputError
from graphmill.runtime.usage import usable_memory
from graphmill.spark import exchange
from graphmill.store.location import Location
from graphmill.walks.shuffle import edges, steps
from graphmill.walks.shuffle.budget import mapped_bytes, needs_shuffles, walk_budget
from graphmill.walks.shuffle.job import sample_by_shuffles
from graphmill.walks.shuffle.shards import Shards
from walks.stored_graph import mapped_walks, random_edges, sampler_of, store_graph

METAPATHS = ["node -> item -> node", "node <-follows- node -friends-> node", "item -> node -follows-> node -> item"]
BIASES = st.sampled_from([1e-6, 0.05, 0.25, 1, 4, 20, 1e6])
LENGTHS = {"walks_per_node": st.integers(1, 8), "walk_length": st.sampled_from([2, 3, 9, 10, 19])}
MODELS = {
    "deepwalk": LENGTHS,
    "node2vec": LENGTHS | {"p": BIASES, "q": BIASES},
    "metapath2vec": LENGTHS
    | {"metapaths": st.lists(st.sampled_from([*METAPATHS, "node -> item"]), min_size=1, unique=True)},
    "line": {"epochs": st.integers(1, 20)},
}


class LocalExchange:
    """Hands over batches in no fixed order, as Spark does, and notes the bytes that each task of a shuffle gets."""

    def __init__(self, num_cores):
        self.num_cores, self.traffic = num_cores, []

    def call(self, work, kind):
        return TypeAdapter(kind).validate_json(TypeAdapter(kind).dump_json(work()))

    def run(self, items, start, chain, num_outputs, end, kind):
        sent = [batch for item in items for batch in exchange.pack(start(item))]
        for step in chain:
            sent = [
                batch for batches in self._shuffle(sent, step.num_tasks) for batch in exchange.forward(step, batches)
            ]
        return [result for batches in self._shuffle(sent, num_outputs) for result in exchange.deliver(end, batches)]

    def _shuffle(self, sent, num_tasks):
        partitions, sizes = defaultdict(list), Counter()
        for batch in random.Random(0).sample(sent, len(sent)):
            [row] = batch.to_pylist()
            assert 0 <= row["task"] < num_tasks
            partitions[row["task"]].append(batch)
            sizes[row["task"]] += len(row["batch"])
        self.traffic.append(sizes)
        return [partitions[task] for task in range(num_tasks)]


def assert_same_walks(sampler, folder, local, per_part):
    root = Location(str(folder))
    per_epoch, walks, routes = mapped_walks(sampler, root, folder / "mapped")
    shuffled = sample_by_shuffles(local, sampler, root, root / "legs", per_part)
    assert shuffled.per_epoch == per_epoch
    for found, expected in zip(shuffled.read(range(len(walks))), (walks, routes), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("algorithm", MODELS)
def test_shuffles_give_the_mapped_walks(tmp_path_factory, monkeypatch, algorithm):
    monkeypatch.setattr(exchange, "_BATCH_BYTES", 5000)
    monkeypatch.setattr(steps, "_CANDIDATES_PER_BATCH", 500)

    @settings(max_examples=20)
    @given(
        model=st.fixed_dictionaries({"algorithm": st.just(algorithm), "weighted": st.booleans(), **MODELS[algorithm]}),
        sizes=st.sampled_from([(20, 50), (3, 9), (1, 2)]),
        num_edges=st.sampled_from([200, 20, 1]),
        decades=st.sampled_from([2, 0, 60]),
        num_shards=st.sampled_from([3, 2, 7, 1]),
        num_cores=st.sampled_from([1, 6]),
        seed=st.integers(0, 2**63 - 1),
    )
    def check(model, sizes, num_edges, decades, num_shards, num_cores, seed):
        folder = tmp_path_factory.mktemp("graph")
        graph = store_graph(Location(str(folder)), random_edges(seed, *sizes, num_edges, decades), *sizes, num_shards)
        assert_same_walks(sampler_of(graph, model, seed), folder, LocalExchange(num_cores), per_part=200)

    check()


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize(("p", "q"), [(1e6, 1), (1e3, 1e3), (1e3, 1e-3), (0.01, 0.25)])
def test_node2vec_agrees_where_attempts_run_out_and_candidates_fill_a_batch(tmp_path, monkeypatch, p, q, weighted):
    monkeypatch.setattr(steps, "_CANDIDATES_PER_BATCH", 100)
    graph = store_graph(Location(str(tmp_path)), random_edges(2, 5, 15, 25, decades=5), 5, 15, num_shards=3)
    model = {"algorithm": "node2vec", "p": p, "q": q, "weighted": weighted, "walk_length": 5}
    assert_same_walks(sampler_of(graph, model), tmp_path, LocalExchange(1), per_part=200)


def test_the_running_total_rounds_as_in_one_pass(tmp_path):
    root = Location(str(tmp_path))
    graph = store_graph(root, random_edges(0, 100, 300, 500, decades=3), 100, 300, num_shards=8)
    sampler = sampler_of(graph, {"algorithm": "line"})
    stripes = edges.write_stripes(LocalExchange(1), Shards.of(sampler, root), True, root)
    assert (
        edges._totals(root, stripes)[1:] == sampler.load(tmp_path / "mapped", root).strengths.cumsum()[49::50].tolist()
    )


def test_a_star_sends_few_bytes_a_walker_and_shares_its_hub_among_tasks(tmp_path):
    count = 100_001
    star = {"friends": {(0, leaf): 1.0 for leaf in range(1, count)}}
    graph = store_graph(Location(str(tmp_path)), star, 0, count, num_shards=8)
    model = {"algorithm": "node2vec", "p": 0.25, "q": 4, "walks_per_node": 1, "walk_length": 5}
    local = LocalExchange(num_cores=16)
    assert_same_walks(sampler_of(graph, model), tmp_path, local, per_part=count // 8)
    assert max(sizes.total() for sizes in local.traffic) < 100 * count
    assert max(max(sizes.values()) / sizes.total() for sizes in local.traffic) < 0.15


def test_walkers_that_a_shuffle_loses_stop_the_job(tmp_path):
    class Lossy(LocalExchange):
        def _shuffle(self, sent, num_tasks):
            return super()._shuffle(sent if self.traffic else sent[1:], num_tasks)

    root = Location(str(tmp_path))
    sampler = sampler_of(store_graph(root, random_edges(0, 3, 9, 20, 0), 3, 9, 2), {"algorithm": "deepwalk"})
    with pytest.raises(RuntimeError, match="lost or repeated walkers of part 0"):
        sample_by_shuffles(Lossy(1), sampler, root, root / "legs", 1000)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("model", [{"algorithm": "deepwalk"}, {"algorithm": "metapath2vec", "metapaths": METAPATHS}])
def test_the_budget_is_held_against_what_would_be_mapped(tmp_path, caplog, model, weighted):
    root, apart = Location(str(tmp_path)), random_edges(0, 20, 60, 150, decades=2)
    apart["friends"] = {(20, 20): 1.0}
    apart["follows"].pop((20, 20), None)
    sampler = sampler_of(store_graph(root, apart, 20, 60, num_shards=4), model | {"weighted": weighted})
    arcs = sampler.load(tmp_path / "mapped", root)
    size = sum(array.nbytes for array in arcs) - arcs.bases.nbytes
    assert mapped_bytes(sampler) == size
    assert [needs_shuffles("main", sampler, budget) for budget in (size, size - 1)] == [False, True]
    assert "graph.shards" not in caplog.text
    assert needs_shuffles("main", sampler, size / 5)
    assert "raise that, or graph.shards" in caplog.text


def test_one_shard_gains_nothing_from_shuffles(tmp_path, caplog):
    graph = store_graph(Location(str(tmp_path)), random_edges(0, 3, 9, 20, 0), 3, 9, num_shards=1)
    assert not needs_shuffles("main", sampler_of(graph, {"algorithm": "deepwalk"}), 1)
    assert "raise that, or graph.shards" in caplog.text


def test_the_default_budget_is_the_executors_memory():
    cluster, key = SparkSettings(master="yarn"), "spark.executor.memory"
    sizes = {"4g": 4 << 30, "512MB": 512 << 20, "2048": 2 << 30, "1073741824b": 1 << 30}
    assert {text: walk_budget(cluster, [(key, text)]) for text in sizes} == sizes
    assert walk_budget(cluster, []) == 1 << 30
    assert walk_budget(SparkSettings(), [(key, "4g")]) == usable_memory() / 2
    assert walk_budget(SparkSettings(master="yarn", walk_memory_gb=0.5), [(key, "4g")]) == 5e8


def test_the_key_is_checked(tmp_path):
    def dumped(**spark):
        document = {"name": "a", "edges": {"link": {"path": "a"}}, "models": {"main": {"algorithm": "line"}}}
        return make_config(document | {"spark": spark}, tmp_path, "job.yaml").spark.model_dump(mode="json")

    assert dumped(walk_memory_gb=2)["walk_memory_gb"] == 2
    with pytest.raises(InputError, match=r"spark\.walk_memory_gb: got 0, but it should be greater than 0"):
        dumped(walk_memory_gb=0)
