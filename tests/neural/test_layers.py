"""The layers against PyTorch Geometric's, and sampled or layer-wise computation against the whole graph's."""

import numpy as np
import pytest
import torch

from graphmill.config.edges import Direction
from graphmill.models.neural.networks.gat import GatLayer
from graphmill.models.neural.networks.gin import GinLayer
from graphmill.models.neural.networks.graphsage import SageLayer
from graphmill.train.neural.gnn import embedder as embedding
from graphmill.train.neural.gnn.blocks import make_block, sample_neighbors
from graphmill.train.neural.gnn.pairs import Pairs
from graphmill.train.neural.trainer import agree_on_placement
from neural.jobs import graph_job
from shortcuts import lone_group
from walks.stored_graph import random_edges

pytestmark = pytest.mark.slow  # for importing PyTorch Geometric

DIM, NUM_ITEMS, NUM_NODES = 8, 7, 23
ROWS = np.arange(NUM_ITEMS + NUM_NODES)
FOLLOWS = Direction("follows", False, "node", "node")
LIKES = Direction("likes", False, "node", "item")


def embedder_of(folder, model, decades=0, edges=None):
    edges = edges or random_edges(1, NUM_ITEMS, NUM_NODES, 40, decades)
    edges = {
        name: {pair: weight for pair, weight in pairs.items() if pair[0] != pair[1]} for name, pairs in edges.items()
    }
    job = graph_job(folder, {"dim": DIM, **model}, edges=edges, num_items=NUM_ITEMS, num_nodes=NUM_NODES)
    group = lone_group(job, folder)
    embedder = embedding.Embedder(job, group, folder, job.model.network, None, agree_on_placement(job, group))
    embedder.inputs.ids.initialize(0)
    return embedder, edges


def sage(geometric):
    ours, theirs = SageLayer(DIM, ["only"]), geometric.SAGEConv(DIM, DIM)
    theirs.lin_l.weight, theirs.lin_l.bias = ours.neighbors["only"].weight, ours.own.bias
    theirs.lin_r.weight = ours.own.weight
    return ours, theirs


def gin(geometric):
    ours = GinLayer(DIM)
    ours.epsilon.data.fill_(0.3)
    return ours, geometric.GINConv(ours.mlp, eps=0.3)


def gat(geometric):
    ours, theirs = GatLayer(DIM, ["only"], 2, 0), geometric.GATConv(DIM, DIM // 2, heads=2)
    attention = ours.channels["only"]
    theirs.lin.weight, theirs.bias = attention.project.weight, ours.bias
    theirs.att_src.data, theirs.att_dst.data = attention.sender.data[None], attention.receiver.data[None]
    return ours, theirs


@pytest.mark.parametrize("make", [sage, gin, gat])
@pytest.mark.parametrize("direction", [FOLLOWS, LIKES], ids=["one type", "two types"])
def test_a_layer_and_its_gradient_equal_pytorch_geometrics(tmp_path, make, direction):
    from torch_geometric import nn as geometric

    torch.manual_seed(0)
    embedder, edges = embedder_of(tmp_path, {"algorithm": "graphsage"})
    (ours, theirs), inputs = make(geometric), torch.randn(len(ROWS), DIM, requires_grad=True)
    targets = ROWS[NUM_ITEMS::2]
    block = make_block([embedder.channel((direction,))], targets, 100, 0, torch.from_numpy)
    messages = torch.tensor(list(edges[direction.relation])).T.flip(0)  # a node hears from those that it points to
    results = ours(inputs[block.sources], block), theirs(inputs, messages)[targets]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each.sin().sum(), inputs) for each in results))


@pytest.mark.parametrize("fanouts", [None, [100] * 3], ids=["whole", "by blocks"])
@pytest.mark.parametrize("decades", [0, 2], ids=["unweighted", "weighted"])
def test_lightgcn_and_its_gradient_equal_pytorch_geometrics(tmp_path, fanouts, decades):
    from torch_geometric.nn import LGConv

    likes = {"likes": random_edges(1, NUM_ITEMS, NUM_NODES, 60, decades)["likes"]}
    embedder, _ = embedder_of(tmp_path, {"algorithm": "lightgcn", "fanouts": fanouts}, edges=likes)
    arcs, weights = torch.tensor(list(likes["likes"])).T, torch.tensor(list(likes["likes"].values()))
    layers = [embedder.inputs.ids.values.clone().requires_grad_()]
    for _ in range(3):
        layers.append(LGConv()(layers[-1], torch.cat([arcs, arcs.flip(0)], 1), weights.repeat(2)))
    ours, theirs = embedder.batch(ROWS, embedder.sample(ROWS, 0)), torch.stack(layers).mean(0)
    torch.testing.assert_close(ours, theirs)
    (ours.sin().sum() + theirs.sin().sum()).backward()
    torch.testing.assert_close(embedder.inputs.ids._taken[1].grad, layers[0].grad)


@pytest.mark.parametrize("algorithm", ["graphsage", "gat", "gin", "gatne", "lightgcn"])
def test_a_layer_at_a_time_in_small_chunks_gives_what_one_batch_does(tmp_path, monkeypatch, algorithm):
    monkeypatch.setattr(embedding, "CHUNK_FLOATS", 25 * DIM)
    layers = {"gatne": 1, "lightgcn": 3}.get(algorithm, 2)
    embedder, _ = embedder_of(tmp_path, {"algorithm": algorithm, "fanouts": [100] * layers}, decades=1)
    with torch.no_grad():
        chunked = embedder.everything(lambda width: np.zeros((len(ROWS), width), np.float32))
        assert len(embedder._chunks()) > 4
        np.testing.assert_allclose(chunked, embedder.batch(ROWS, embedder.sample(ROWS, 0)), atol=1e-5)


def test_a_busy_node_has_its_neighbours_drawn_by_weight_whatever_the_batch(tmp_path):
    hub, weights = NUM_ITEMS, np.array([1.0, 2, 3, 4, 10])
    embedder, _ = embedder_of(
        tmp_path, {"algorithm": "gin"}, edges={"likes": {(hub, item): w for item, w in enumerate(weights)}}
    )
    arcs = embedder.channel((LIKES,)).arcs
    drawn = [sample_neighbors(arcs, np.array([hub]), 4, key)[1] for key in range(2000)]
    assert np.bincount(np.concatenate(drawn)) / 8000 == pytest.approx(weights / weights.sum(), abs=0.02)
    counts, neighbors, shares = sample_neighbors(arcs, ROWS, 4, 0)
    assert (counts.sum(), neighbors.tolist(), shares.tolist()) == (4, drawn[0].tolist(), [0.25] * 4)


def test_an_epoch_has_each_arc_once_and_corrected_negatives_stand_for_all_nodes(tmp_path):
    embedder, edges = embedder_of(tmp_path, {"algorithm": "gin"})
    pairs = Pairs(embedder.channel((LIKES,)), corrected=True)
    halves = [pairs.sample(span, 5) for span in (range(10), range(10, pairs.count))]
    assert sorted(map(tuple, np.concatenate(halves).tolist())) == sorted(edges["likes"])
    totals = np.zeros(NUM_ITEMS)
    for key in range(1000):
        rows, offsets = pairs.negatives(8, key)
        totals[rows] += np.exp(offsets)
    assert totals / 1000 == pytest.approx(1, abs=0.15)
