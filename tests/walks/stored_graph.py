"""A graph stored as the graph stage stores it, without Spark."""

import random
from collections import defaultdict

import numpy as np

from graphmill.config.edges import directions
from graphmill.config.schema import Config
from graphmill.store.outputs import Adjacency, Csr, NodeType, StoredGraph
from graphmill.store.parts import write_array
from graphmill.walks.routes import make_routes
from graphmill.walks.sampler import Sampler

RELATIONS = {
    "friends": {"path": "-"},
    "follows": {"path": "-", "directed": True},
    "likes": {"path": "-", "dst_type": "item"},
}


def random_edges(seed, num_items, num_nodes, num_edges, decades):
    """{relation: {(source row, target row): weight}}. The first rows of each type are hubs, and items come first."""
    draw = random.Random(seed).random
    edges = {name: {} for name in RELATIONS}
    for name, pairs in edges.items():
        first, count = (0, num_items) if name == "likes" else (num_items, num_nodes)
        for _ in range(num_edges):
            src, dst = num_items + int(draw() * draw() * num_nodes), first + int(draw() * draw() * count)
            pairs[src, dst] = (1 + draw()) * 10 ** int(draw() * decades) if decades else 1.0
    return edges


def store_graph(root, edges, num_items, num_nodes, num_shards):
    types = {
        name: NodeType(name=name, first_row=first, count=count, integer=True, parts=[])
        for name, first, count in (("item", 0, num_items), ("node", num_items, num_nodes))
    }
    adjacencies = []
    for name, relation in _config({"algorithm": "line"}, 0).edges.items():
        pairs = edges.get(name, {})
        turned = {(dst, src): weight for (src, dst), weight in pairs.items()}
        for way in directions(name, relation):
            by_shard = defaultdict(list)
            for (src, dst), weight in (
                turned if way.backward else pairs | turned if relation.symmetric else pairs
            ).items():
                by_shard[src % num_shards].append((src, dst, weight))
            stem, kind = f"{name}-{way.backward}", types[way.src_type]
            shards = [_csr(root, f"{stem}-{shard}", arcs, kind, num_shards) for shard, arcs in by_shard.items()]
            adjacencies.append(Adjacency(direction=way, shards=shards))
    stats, kinds = (
        {"num_nodes": num_items + num_nodes, "num_edges": sum(map(len, edges.values()))},
        list(types.values()),
    )
    return StoredGraph(stats=stats, types=kinds, num_shards=num_shards, adjacencies=adjacencies, held_out=[], pruned=[])


def _csr(root, stem, arcs, kind, num_shards):
    src, dst, weights = map(np.array, zip(*sorted(arcs), strict=True))
    rows = np.arange(kind.first_row + (src[0] - kind.first_row) % num_shards, kind.stop_row + num_shards, num_shards)
    return Csr(
        first_row=rows[0],
        offsets=write_array(root, f"{stem}-offsets", np.searchsorted(src, rows)),
        neighbors=write_array(root, f"{stem}-neighbors", dst.astype(np.int32)),
        weights=None if (weights == 1).all() else write_array(root, f"{stem}-weights", weights),
    )


def _config(model, seed):
    return Config.model_validate({"name": "job", "seed": seed, "edges": RELATIONS, "models": {"main": model}})


def sampler_of(graph, model, seed=0):
    config = _config(model, seed)
    samples = config.models["main"].samples()
    return Sampler(samples, make_routes(config, samples, graph), graph, seed)


def mapped_walks(sampler, root, folder):
    """Return the walks an epoch, all walks, and their routes."""
    arcs, samples = sampler.load(folder, root), sampler.samples
    starts = sum(route.num_starts for route in sampler.routes)
    per_epoch = len(arcs.neighbors) if samples.kind == "edges" else samples.walks_per_node * starts
    return per_epoch, *sampler.sample(arcs, 0, sampler.count(per_epoch))
