"""The loss, the table's optimizer, the plan of steps, and the regression from features."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from graphmill.dataset.features import Features, load_features
from graphmill.models.neural.srgnn import SrGnn
from graphmill.store.location import Location
from graphmill.store.parts import TableWriter
from graphmill.train.cold_start import infer_vectors
from graphmill.train.neural import softmax
from graphmill.train.neural.adam import Adam
from graphmill.train.neural.input_layer import distinct
from graphmill.train.neural.plan import plan_steps
from graphmill.train.neural.table import Table
from neural.jobs import NUM_ITEMS, session_job
from shortcuts import lone_group


@pytest.fixture
def job(tmp_path):
    return session_job(tmp_path, {"algorithm": "srgnn"}, num_sessions=1)


def test_the_blocked_softmax_over_all_items_is_cross_entropy(monkeypatch):
    monkeypatch.setattr(softmax, "_BLOCK_SCORES", 1)
    torch.manual_seed(0)
    queries, items = (5 * torch.randn(count, 6, dtype=torch.float64, requires_grad=True) for count in (150, 9))
    answers, rows = torch.randint(9, (150,)), torch.arange(9)
    ours = softmax.softmax_loss(queries, softmax.Choices(answers, items[answers]), softmax.Choices(rows, items))
    theirs = torch.nn.functional.cross_entropy(queries @ items.T, answers, reduction="sum")
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(2 * each, (queries, items)) for each in (ours, theirs)))


def test_adam_takes_the_steps_of_torchs_own_and_can_begin_again():
    ours, theirs = (torch.nn.Parameter(torch.arange(5.0)) for _ in range(2))
    optimizer = Adam({"weight": ours}, weight_decay=0.1)
    for _ in range(2):
        optimizer.reset()
        reference = torch.optim.Adam([theirs], weight_decay=0.1, fused=True)
        for rate in (0.3, 0.2, 0.1):
            ours.grad, theirs.grad = ours.detach().cos(), theirs.detach().cos()
            reference.param_groups[0]["lr"] = rate
            reference.step()
            optimizer.step(rate)
        assert torch.equal(ours, theirs)


def test_updating_the_used_rows_equals_updating_all_of_them(job, tmp_path):
    tables = [Table(10, 4, lone_group(job, tmp_path)) for _ in range(2)]
    for table in tables:
        table.initialize(0)
    start = tables[0].values.clone()
    for step, rows in enumerate(torch.tensor([[0, 3], [3, 4], [0, 8]])):
        for vectors in (tables[0].take(rows), tables[1].take(None)[rows]):
            vectors.cos().sum().backward()
        for table in tables:
            table.update(step, 0.1, 0)
    torch.testing.assert_close(tables[0].values, tables[1].values)
    assert (
        (tables[0].values != start).any(1).tolist()
        == tables[0].used.tolist()
        == [row in (0, 3, 4, 8) for row in range(10)]
    )


@given(st.integers(1, 10**7), st.none() | st.integers(1, 1000))
def test_an_epochs_steps_take_each_example_once(num_examples, batch_size):
    steps = plan_steps(
        SrGnn(algorithm="srgnn", batch_size=batch_size and batch_size * (1 + num_examples // 10**5)), num_examples
    )
    spans = [steps.span(step, num_examples) for step in (0, 1, steps.per_epoch - 1, steps.per_epoch)]
    assert (spans[0].start, spans[1].start, spans[2].stop) == (0, spans[0].stop % num_examples, num_examples)
    assert spans[3] == spans[0]
    assert all(spans)
    assert steps.total >= 300
    assert 0 < steps.rate(steps.total - 1) < 0.01 < steps.rate(steps.total // 2) <= 1


@pytest.mark.parametrize(("max_steps", "share", "total"), [(40, 1, 40), (40, 0.25, 10), (10**6, 1, 3000)])
def test_max_steps_only_shortens_a_training(max_steps, share, total):
    steps = plan_steps(SrGnn(algorithm="srgnn", max_steps=max_steps), 512_000, share)
    assert (steps.total, steps.per_epoch) == (total, 1000)


@given(st.lists(st.integers(0, 40)), st.sampled_from([41, 10**6]))
def test_distinct_is_numpys_unique(values, bound):
    found, places = distinct(np.array(values, np.int64), bound)
    assert (found.tolist(), found[places].tolist()) == (sorted(set(values)), values)


def test_feature_rows_are_merged_scaled_and_standardized(job, tmp_path):
    rows = [
        (3, 1, False, [70, 50], [3, 1]),
        (0, 1, False, [50], [9]),
        (3, 1, False, [50], [3]),
        (0, 2, True, [10], [100.0, 7]),
        (3, 2, True, [10], [200, 7]),
        (3, 2, True, [10], [400, 7]),
    ]
    writer = TableWriter(Location(str(tmp_path)), "features")
    columns = [*zip(*rows, strict=True), [False] * len(rows)]
    writer.add(pa.record_batch(columns, ["row", "name", "dense", "tokens", "values", "text"]))
    features = load_features(Location(str(tmp_path)), writer.close(), job.num_nodes, lambda: None)
    assert features.tokens.tolist() == [10, 11, 50, 70]
    assert np.flatnonzero(features.present).tolist() == [0, 3]
    np.testing.assert_allclose(
        features.matrix[[0, 3]].toarray(), [[-(0.5**0.5), 0, 1, 0], [0.5**0.5, 0, 0.8, 0.6]], 1e-6
    )


def test_inferred_vectors_are_the_ridge_solution(job):
    random = np.random.default_rng(0)
    inputs = (random.random((NUM_ITEMS, 9)) < 0.4).astype(np.float32)
    inputs[:, 0], inputs[-1] = 1, 0  # the last node has no features
    vectors, trained = random.normal(3, 1, (NUM_ITEMS, 4)).astype(np.float32), np.arange(NUM_ITEMS) < 50
    features = Features(sparse.csr_array(inputs), np.arange(9))
    [(rows, inferred)] = infer_vectors(features, job.types, trained, np.copy, vectors.__getitem__, np.copy)
    known, mean = inputs[:50], vectors[:50].mean(0)
    weights = np.linalg.solve(known.T @ known + 2 * np.eye(9), known.T @ (vectors[:50] - mean))
    assert rows.tolist() == list(range(50, NUM_ITEMS - 1))
    np.testing.assert_allclose(inferred, inputs[rows] @ weights + mean, atol=1e-4)
