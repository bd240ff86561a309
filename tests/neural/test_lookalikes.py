from collections import Counter

import numpy as np
import pytest

from graphmill.config.edges import Direction
from graphmill.train.neural.gnn import lookalikes
from graphmill.train.neural.gnn.objectives import graph_objective
from graphmill.train.neural.trainer import agree_on_placement
from neural.jobs import graph_job
from shortcuts import lone_group

ITEMS, USERS = 5, 9
LIKES = Direction("likes", False, "node", "item")
# Item 0 shares three users with item 1 and one with item 2. Item 3 shares none, and nobody has item 4.
BASKETS = [(0, 1), (0, 1), (0, 1), (0, 2), (3,), (3,), (2,), (2,), (1,)]


def task_of(folder, **settings):
    likes = {(ITEMS + user, item): 1.0 for user, basket in enumerate(BASKETS) for item in basket}
    edges = {"friends": {(5, 6): 1.0, (5, 7): 1.0}, "follows": {(6, 7): 1.0}, "likes": likes}
    job = graph_job(folder, {"algorithm": "lightgcn", **settings}, edges=edges, num_items=ITEMS, num_nodes=USERS)
    group = lone_group(job, folder)
    return graph_objective(job, group, folder, job.model.network, None, agree_on_placement(job, group))


def test_a_target_gives_way_to_those_that_share_its_sources_by_their_cosines(tmp_path):
    swapper = lookalikes.Lookalikes(task_of(tmp_path)._embedder.channel((LIKES,)), 0.5, 0)
    drawn = Counter(swapper.swap(np.zeros(20_000, np.int32), 0).tolist())
    cosines = np.array([3 / 4, 1 / 12**0.5]) ** 6
    assert [drawn[item] / 20_000 for item in range(4)] == pytest.approx(
        [0.5, *cosines / cosines.sum() / 2, 0], abs=0.01
    )
    assert swapper.swap(np.array([3, 4] * 50), 0).tolist() == [3, 4] * 50


@pytest.mark.parametrize(("settings", "swaps"), [({}, False), ({"lookalikes": 1}, True)])
def test_only_the_forward_pairs_between_two_types_are_swapped(tmp_path, settings, swaps):
    task, plain = task_of(tmp_path / "asked", **settings), task_of(tmp_path / "plain", lookalikes=0)
    for way, (_, pairs), (_, edges) in zip(task._job.directions, task._pairs, plain._pairs, strict=True):
        found, expected = (each.sample(range(each.count), 1) for each in (pairs, edges))
        assert (found[:, 0] == expected[:, 0]).all()
        assert (found != expected).any() == (swaps and way == LIKES)


def test_the_share_rises_with_the_degrees_of_the_targets_that_have_edges():
    shares = [lookalikes.usual_share(np.array(each)) for each in ([0], [5, 35], [30, 0, 0], [10**6])]
    assert shares == [0, 0, 0.25, 0.5]


def test_a_sample_too_thin_for_cosines_swaps_nothing(tmp_path, monkeypatch):
    channel, targets = task_of(tmp_path)._embedder.channel((LIKES,)), np.array([0, 1, 2] * 50)
    monkeypatch.setattr(lookalikes, "_DEGREES", (3, 3.25))
    assert (lookalikes.Lookalikes(channel, None, 0).swap(targets, 0) != targets).any()
    monkeypatch.setattr(lookalikes, "_MAX_ARCS", 6)
    assert (lookalikes.Lookalikes(channel, None, 0).swap(targets, 0) == targets).all()
