"""The memory and disk that a run will take, from the size of its graph."""

import math
from typing import NamedTuple

from graphmill.config.edges import open_directions
from graphmill.config.metapath import parse_metapath
from graphmill.config.models import Line, Metapath2Vec, WalkModel
from graphmill.config.neural import Gatne, Gnn, Neural, SrGnn
from graphmill.config.schema import Config
from graphmill.preflight.input_size import InputSize
from graphmill.preflight.machine import Devices
from graphmill.runtime.usage import usable_cores
from graphmill.spark.session import driver_memory
from graphmill.store.run import QUERY_BYTES
from graphmill.train.neural.plan import device_bytes, fanouts_of, require_room, table_width
from graphmill.train.skipgram.layout import components_of, pairs_per_walk, plan_layout

_PROCESS_BYTES = 300_000_000  # Python with torch, or with pyarrow and Numba
_EXPORT_COPIES = {"parquet": 1, "npy": 1, "euler": 1, "word2vec": 3, "graph4rec": 3}
_ARC_BYTES = 16  # mapped from the temp folder: a neighbour, a weight and its place in an alias table
_CLICK_BYTES = 16  # besides its IDs: a time and a place once accepted, and an index in its session
_FEATURE_BYTES = 8  # a token and a value
_FEATURE_LOAD_COPIES = 4  # while a rank makes its matrix
_BATCH_COPIES = 4  # a layer's inputs and outputs, and their gradients


class Walked(NamedTuple):
    per_epoch: int
    length: int
    stored: int


class RunResources(NamedTuple):
    spark_memory: int
    train_memory: int  # on each host
    device_memory: int  # on each GPU
    disk: int
    checkpoint_disk: int  # on top, while a model trains for longer than the checkpoint interval
    temp_disk: int  # on each host that trains


class _ModelNeeds(NamedTuple):
    host_memory: int  # of each rank
    device_memory: int
    samples: int
    disk: int
    tables: int
    temp_disk: int = 0


def _walked(config: Config, model: WalkModel | Line, size: InputSize) -> Walked:
    if isinstance(model, Line):
        ways = open_directions(config.edges)
        arcs = sum(size.edges[way.relation] * (1 + config.edges[way.relation].symmetric) for way in ways)
        # One duplicate edge is enough to give a graph weights, and most input has some.
        return Walked(arcs, 2, arcs * (model.epochs if model.weighted else 1))
    starts = sum(size.nodes.values())
    if isinstance(model, Metapath2Vec):
        starts = sum(size.nodes[parse_metapath(text, config.edges)[0].src_type] for text in model.metapaths)
    return Walked(starts * model.walks_per_node, model.walk_length, starts * model.walks_per_node)


def _skip_gram(config: Config, model: WalkModel | Line, size: InputSize, devices: Devices) -> _ModelNeeds:
    num_nodes, walked = sum(size.nodes.values()), _walked(config, model, size)
    tables = 4 * num_nodes * sum(each.dim * len(each.tables) for each in components_of(model))
    pairs = model.epochs * walked.per_epoch * pairs_per_walk(model, walked.length)
    ranks, threads = devices.ranks * config.train.hosts, max(1, usable_cores() // devices.ranks)
    layout = plan_layout(model, num_nodes, pairs, ranks, threads, devices.memory, devices.on_gpu)
    # The version's state has every table again, but one that is the embedding as it stands.
    state = tables - 4 * num_nodes * model.dim * (len(components_of(model)) == 1)
    samples = 4 * walked.stored * walked.length
    return _ModelNeeds(layout.host_bytes, layout.device_bytes, samples, tables + state, tables)


def _neural(config: Config, model: Neural, size: InputSize, devices: Devices) -> _ModelNeeds:
    num_nodes, num_arcs, num_relations = sum(size.nodes.values()), 2 * sum(size.edges.values()), len(size.edges)
    width = table_width(model, num_relations)
    held = device_bytes(model, num_nodes, num_arcs, num_relations)
    require_room(model, num_nodes, held, devices.memory)
    tables = 4 * width * (num_nodes + size.features.tokens)
    on_device = held + 4 * width * size.features.tokens + _BATCH_COPIES * 4 * _batch_floats(model, size, width)
    vectors = 4 * num_nodes * model.dim
    by_relation = vectors * num_relations * isinstance(model, Gatne)
    samples = temp_disk = 0
    if isinstance(model, SrGnn):
        samples = 4 * size.clicks.examples * (model.max_clicks + 1)
    elif isinstance(model, Gnn):
        # Each rank has its own copy of the layer that it reads and the one that it writes.
        layers = vectors + (by_relation or vectors) if fanouts_of(model, num_arcs) else 0
        temp_disk = devices.ranks * layers + num_arcs * _ARC_BYTES
    return _ModelNeeds(
        host_memory=tables if devices.on_gpu else on_device,  # a GPU's tables are written from a copy on the host
        device_memory=on_device,
        samples=samples,
        disk=vectors + 2 * (tables + by_relation),  # as trained, and again in the version
        tables=tables,
        temp_disk=temp_disk,
    )


def _batch_floats(model: Neural, size: InputSize, width: int) -> int:
    batch, num_nodes = model.batch_size or model.LARGEST_BATCH, sum(size.nodes.values())
    if isinstance(model, SrGnn):
        scored = size.clicks.items if model.negatives == "all" else min(model.negatives, size.clicks.items)
        return batch * (scored + model.max_clicks * width) + scored * width
    assert isinstance(model, Gnn)
    fanouts = fanouts_of(model, 2 * sum(size.edges.values())) or []
    return width * min(num_nodes, (2 * batch + model.negatives) * math.prod(1 + each for each in fanouts))


def _graph_disk(size: InputSize) -> int:
    """IDs compress to about half their length. An arc is a neighbour and a weight."""
    edges = size.rows * size.id_bytes + 2 * sum(size.edges.values()) * 12
    nodes = sum(size.nodes.values()) * (2 * size.id_bytes + 8 * len(size.edges))
    clicks = size.clicks.total * (size.id_bytes + _CLICK_BYTES)
    return int(edges + nodes + clicks) + 2 * size.features.values * _FEATURE_BYTES


def estimate_resources(config: Config, size: InputSize, devices: Devices) -> RunResources:
    """Raises InputError if a model cannot fit the devices at all."""
    models = list(config.models.values())
    needs = [
        _neural(config, model, size, devices) if isinstance(model, Neural) else _skip_gram(config, model, size, devices)
        for model in models
    ]
    samples = {str(model.walk_settings()): each.samples for model, each in zip(models, needs, strict=True)}
    copies = sum(_EXPORT_COPIES[each] for each in {"parquet", *config.export.formats})
    exported = 4 * sum(size.nodes.values()) * sum(model.dim for model in models) * copies
    rank = max(each.host_memory for each in needs) + size.features.values * _FEATURE_BYTES * _FEATURE_LOAD_COPIES
    heap = driver_memory(QUERY_BYTES if config.has_queries else size.input_bytes)
    return RunResources(
        spark_memory=heap + (2 + usable_cores()) * _PROCESS_BYTES,
        train_memory=devices.ranks * rank + (devices.ranks + 1) * _PROCESS_BYTES,
        device_memory=max(each.device_memory for each in needs) * devices.on_gpu,
        disk=_graph_disk(size) + sum(samples.values()) + sum(each.disk for each in needs) + exported,
        checkpoint_disk=2 * max(each.tables for each in needs),
        temp_disk=max(each.temp_disk for each in needs),
    )
