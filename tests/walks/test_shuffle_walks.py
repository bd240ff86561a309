"""Walks by shuffles on real Spark, against those that the mapped graph gives."""

import numpy as np
import pyarrow as pa
import pytest

from graphmill.errors import GraphmillError
from graphmill.spark import exchange
from graphmill.spark.exchange import Exchange, ExchangeStep
from graphmill.store.records import DamagedError
from graphmill.walks import generate
from walks.stored_graph import random_edges

pytestmark = pytest.mark.slow

SHORT = {"walks_per_node": 3, "walk_length": 4}
MODELS = {
    "deepwalk": {"algorithm": "deepwalk", "weighted": False, **SHORT, "walk_length": 10},
    "node2vec": {"algorithm": "node2vec", "p": 0.25, "q": 4, **SHORT},
    "metapath": {"algorithm": "metapath2vec", "metapaths": ["node -> item -> node", "node -follows-> node"], **SHORT},
    "line": {"algorithm": "line", "epochs": 2},
}


def test_a_small_budget_stores_the_same_files(project, on_spark, monkeypatch, caplog):
    caplog.set_level("INFO", "graphmill")
    monkeypatch.setattr(generate, "NODES_PER_PART", 600)
    edges = {"follows": {"directed": True}, "likes": {"dst_type": "item"}}
    for name, settings in edges.items():
        pairs = random_edges(0, 10, 50, 100, decades=2)[name]
        project.write(name, "".join(f"{src},{dst},{weight}\n" for (src, dst), weight in pairs.items()))
        settings.update(path=name, weight=2, header=False)
    mapped = project.run("walks", edges=edges, models=MODELS, graph={"shards": 2})
    expected = {name: mapped.walks(name).output for name in MODELS}
    assert "by shuffles" not in caplog.text

    project.run("walks", spark={"walk_memory_gb": 1e-9})
    assert project.worked == []
    for name in MODELS:
        mapped.walks(name).folder.delete()
    shuffled = project.run("walks")

    assert caplog.text.count("by shuffles") == len(MODELS)
    for name, output in expected.items():
        stage, paths = shuffled.walks(name), {"walks": {"parts": {"__all__": {"path"}}}, "visits": True}
        assert stage.output.model_dump(exclude=paths) == output.model_dump(exclude=paths)
        assert len(list(stage.folder.local_path.rglob("*.npy"))) == len(output.walks.parts) > 1


def test_spark_hands_over_batches_a_few_at_a_time(spark, monkeypatch):
    """The usual limit on the rows of a batch would not bound a hub's task, since a row is a whole batch."""
    limit = "spark.sql.execution.arrow.maxRecordsPerBatch"
    usual = spark.session.conf.get(limit)
    monkeypatch.setattr(exchange, "deliver", lambda _, batches: [len(batch) for batch in batches])

    def start(_):
        return [(pa.record_batch({"row": [0]}), np.zeros(1, int))] * 40

    assert Exchange(spark.session).run([0], start, [], 1, None, int) == [16, 16, 8]
    assert spark.session.conf.get(limit) == usual


def test_a_fault_within_a_step_reaches_the_user_as_it_was_raised(spark):
    def start(_):
        yield pa.record_batch({"row": [0]}), np.zeros(1, int)

    def fail(*_):
        raise DamagedError("a shard is missing.")

    with pytest.raises(GraphmillError, match=r"^a shard is missing\.$"):
        Exchange(spark.session).run([0], start, [ExchangeStep(2, fail)], 1, lambda *_: 0, int)
