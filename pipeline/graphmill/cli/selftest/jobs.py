"""The neural models' jobs on a generated graph."""

from pathlib import Path
from typing import Any

import numpy as np

from graphmill.cli.selftest.synthetic import Graph, job_fields, make_walks
from graphmill.config import registry
from graphmill.config.edges import Relation, open_directions
from graphmill.config.samples import Samples
from graphmill.store.edge_types import EdgeTypes, TypedRelation
from graphmill.store.location import Location
from graphmill.store.outputs import Adjacency, Csr, EventShard, StoredGraph, Walks
from graphmill.store.parts import write_array
from graphmill.train.job import FactJob, GraphJob, NeuralJob, SessionJob


def neural_job(folder: Path, model: dict[str, Any], graph: Graph) -> NeuralJob:
    """A session model gets short walks as its sessions."""
    settings, root = registry.parse(model), Location(str(folder))
    fields = job_fields(root, settings, {}, graph) | {"identity": settings.training_settings()}
    if samples := settings.inputs().samples:
        walks = make_walks(graph, Samples(kind="walks", walks_per_node=10, walk_length=samples.max_clicks + 1))
        stored = Walks(walks=write_array(root, "examples", walks), per_epoch=len(walks), short=0)
        return SessionJob(**fields, walks=stored, walks_url=root.url)
    offsets, neighbors = (
        write_array(root, name, np.asarray(getattr(graph, name))) for name in ("offsets", "neighbors")
    )
    directions = open_directions({"link": Relation(path=["generated"])})
    csr = Csr(first_row=0, offsets=offsets, neighbors=neighbors, weights=None)
    stored_graph = StoredGraph(
        stats={"num_nodes": len(graph.communities), "num_edges": len(graph.neighbors) // 2},
        types=graph.types,
        num_shards=1,
        adjacencies=[Adjacency(direction=directions[0], shards=[csr])],
        held_out=[],
        pruned=[],
    )
    if settings.inputs().edge_types:
        events = [EventShard(**dict(csr), direction=directions[0])]
        types = EdgeTypes(
            names=["link"], relations={"link": TypedRelation(src_type="node", dst_type="node", types=[0])}
        )
        return FactJob(**fields, graph=stored_graph, graph_url=root.url, view="gated", events=events, edge_types=types)
    return GraphJob(**fields, graph=stored_graph, graph_url=root.url, directions=directions)
