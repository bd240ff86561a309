"""item_knn against its definition, and a model without vectors from day to day."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import graphmill
from graphmill.errors import InputError
from graphmill.ranking import similarity
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries, search_exactly
from models.test_conformance import planted_log

CLICK = {"path": "clicks.csv", "src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
MATRICES = arrays(
    np.float32, st.tuples(st.integers(1, 7), st.integers(1, 7)), elements=st.sampled_from([0, 0, 1, 2, 7])
)


def nodes(kind, indices):
    return Nodes(kind, np.asarray(indices), np.full(len(indices), 3), np.empty((len(indices), 0)))


@given(MATRICES, st.integers(1, 7), st.sampled_from([1, 5, 1000]))
def test_each_item_keeps_its_highest_cosines_whatever_the_blocks(history, neighbors, products):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "PRODUCTS_AT_ONCE", products)
        found = similarity.cosines(sparse.csr_array(history), neighbors).toarray()
    columns = history / np.maximum(np.linalg.norm(history, axis=0), 1e-9)
    cosines = (columns.T @ columns) * (1 - np.eye(history.shape[1]))
    np.testing.assert_allclose(found[found > 0], cosines[found > 0], rtol=1e-5)
    np.testing.assert_allclose(np.sort(found)[:, -neighbors:], np.sort(cosines)[:, -neighbors:], rtol=1e-5)
    assert (np.count_nonzero(found, axis=1) <= neighbors).all()


@given(MATRICES, st.integers(1, 8), st.integers(1, 7), st.integers(0, 99))
def test_sparse_scores_give_the_best_unbanned_targets_with_ties_by_index(scores, k, step, seed):
    scores, banned = scores - 2 * (scores == 1), np.random.default_rng(seed).random(scores.shape) < 0.3
    scorer = SimpleNamespace(score=lambda rows, columns: sparse.coo_array(scores[rows.indices][:, columns.indices]))
    rows, columns = np.nonzero(banned)
    parts = [nodes("item", range(scores.shape[1]))[start : start + step] for start in range(0, scores.shape[1], step)]
    best = search_exactly(scorer, Queries(nodes("user", range(len(scores))), rows << 32 | columns), parts, k)
    for row, bans, indices, filled in zip(scores, banned, best.indices, best.filled, strict=True):
        assert indices[filled].tolist() == sorted(np.flatnonzero(row * ~bans), key=lambda each: -row[each])[:k]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"relations": "clik"}, 'relations has "clik".*Did you mean "click"'),
        ({"relations": "link", "topk": {"a": {"from": "user", "to": "item"}}}, "a relation that joins user to item"),
        ({"warm_start": True}, "warm_start: unknown key"),
    ],
)
def test_settings_that_cannot_work_say_what_to_change(project, settings, message):
    project.configure(edges={"click": CLICK, "link": {"path": "links.csv"}})
    with pytest.raises(InputError, match=message):
        project.configure(models={"main": {"algorithm": "item_knn", **settings}}).start()


@pytest.mark.slow
def test_it_follows_a_model_with_vectors_and_is_followed_by_one(project):
    project.write("clicks.csv", planted_log())
    project.configure(edges={"click": CLICK}, evaluate={"holdout": "click", "fraction": 0.2, "refit": False})
    walks = {"algorithm": "deepwalk", "dim": 8, "warm_start": True}
    own = []
    for day, model in enumerate([walks, {"algorithm": "item_knn"}, walks], 1):
        run = project.run(date=f"2026-03-0{day}", models={"main": model}, export={"formats": ["npy"]})
        links = json.loads((project.live / "main/metrics.json").read_text())["evaluation"]["metrics"]["links"]
        assert links.get("previous") == (own[-1] if own else None)  # the same edges, scored from the version
        assert links["model"]["matched_auc"] > 0.7
        assert not run.plan.warm_models
        own.append(links["model"])
    folder = project.home / "versions/2026-03-02.1"
    assert sorted(path.name for path in (folder / "main").iterdir()) == ["metrics.json", "state"]
    assert "item_knn, no vectors" in (page := (folder / "report.html").read_text())
    assert "leaves out" not in page
    with pytest.raises(InputError, match="is item_knn, which has no vectors"):
        graphmill.load(folder).vectors("item")
