"""A seed's walks are part of a stored stage's meaning, and no fingerprint would notice if they changed."""

import hashlib

import pytest

from graphmill.store.location import Location
from walks.stored_graph import mapped_walks, random_edges, sampler_of, store_graph

METAPATHS = ["node -> item -> node", "node <-follows- node -friends-> node"]


@pytest.mark.parametrize(
    ("model", "weighted", "uniform"),
    [
        ({"algorithm": "deepwalk"}, "f50ba062a2c7", "f710519bbaf4"),
        ({"algorithm": "node2vec", "p": 0.25, "q": 4}, "800072f407f2", "b7d38140e8c8"),
        ({"algorithm": "node2vec", "p": 4, "q": 0.25}, "4b7a54497abf", "80f64151134b"),
        ({"algorithm": "node2vec", "p": 1000, "q": 1000}, "8845b2616bc9", "ef3e1f23ef1e"),
        ({"algorithm": "metapath2vec", "metapaths": METAPATHS}, "daa38d505c20", "9ae0543462dc"),
        ({"algorithm": "line"}, "63685139ba2d", "379ce0507149"),
    ],
)
def test_a_seed_keeps_its_walks(tmp_path, model, weighted, uniform):
    root = Location(str(tmp_path))
    graph = store_graph(root, random_edges(1, 20, 60, 150, decades=3), 20, 60, num_shards=3)
    for digest in (weighted, uniform):
        sampler = sampler_of(graph, model | {"weighted": digest == weighted}, seed=7)
        _, walks, _ = mapped_walks(sampler, root, tmp_path / digest)
        assert hashlib.sha256(walks.tobytes()).hexdigest()[:12] == digest
