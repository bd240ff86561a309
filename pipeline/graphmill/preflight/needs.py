"""The memory and disk that a run will take, from the size of its graph."""

from typing import NamedTuple

from graphmill.config.edges import open_directions
from graphmill.config.metapath import parse_metapath
from graphmill.config.models import Line, Metapath2Vec, WalkModel
from graphmill.config.schema import Config
from graphmill.preflight.survey import Survey
from graphmill.spark.session import driver_memory
from graphmill.train.skipgram.layout import Layout, components_of, pairs_per_walk, plan_layout
from graphmill.usage import usable_cores

_PROCESS_BYTES = 300_000_000  # Python with torch, or with pyarrow and Numba
_EXPORT_COPIES = {"parquet": 1, "npy": 1, "word2vec": 3}


class Walked(NamedTuple):
    per_epoch: int
    length: int
    stored: int


class Needs(NamedTuple):
    spark_memory: int
    train_memory: int  # on each host
    device_memory: int  # on each GPU
    disk: int
    checkpoint_disk: int  # on top, while a model trains for longer than the checkpoint interval


def _walked(config: Config, model: WalkModel | Line, size: Survey) -> Walked:
    if isinstance(model, Line):
        ways = open_directions(config.edges)
        arcs = sum(size.edges[way.relation] * (1 + config.edges[way.relation].symmetric) for way in ways)
        # One duplicate edge is enough to give a graph weights, and most input has some.
        return Walked(arcs, 2, arcs * (model.epochs if model.weighted else 1))
    starts = sum(size.nodes.values())
    if isinstance(model, Metapath2Vec):
        starts = sum(size.nodes[parse_metapath(text, config.edges)[0].src_type] for text in model.metapaths)
    return Walked(starts * model.walks_per_node, model.walk_length, starts * model.walks_per_node)


def estimate_needs(config: Config, size: Survey, ranks: int, device_memory: int | None, on_gpu: bool) -> Needs:
    """`ranks` is for each host. Raises InputError if a model cannot fit the devices at all."""
    num_nodes, num_edges = sum(size.nodes.values()), sum(size.edges.values())
    copies = sum(_EXPORT_COPIES[each] for each in {"parquet", *config.export.formats})
    # IDs compress to about half their length. An arc is a neighbour and a weight.
    disk = size.rows * size.id_bytes + 2 * num_edges * 12 + num_nodes * (2 * size.id_bytes + 8 * len(size.edges))
    layouts: list[Layout] = []
    walks: dict[str, int] = {}
    largest_tables = 0
    for model in config.models.values():
        walked = _walked(config, model, size)
        walks[str(model.walk_settings())] = 4 * walked.stored * walked.length
        tables = 4 * num_nodes * sum(each.dim * len(each.tables) for each in components_of(model))
        disk += tables + 4 * num_nodes * model.dim * copies
        largest_tables = max(largest_tables, tables)
        pairs = model.epochs * walked.per_epoch * pairs_per_walk(model, walked.length)
        threads = max(1, usable_cores() // ranks)
        layouts.append(plan_layout(model, num_nodes, pairs, ranks * config.train.hosts, threads, device_memory, on_gpu))
    return Needs(
        spark_memory=driver_memory(size.input_bytes) + (2 + usable_cores()) * _PROCESS_BYTES,
        train_memory=ranks * max(each.host_bytes for each in layouts) + (ranks + 1) * _PROCESS_BYTES,
        device_memory=max(each.device_bytes for each in layouts) * on_gpu,
        disk=int(disk) + sum(walks.values()),
        checkpoint_disk=2 * largest_tables,
    )
