"""Whether a model's walks can be sampled from the whole graph, mapped on each executor."""

import logging
import re
from collections.abc import Iterable

from graphmill.config.schema import Spark as SparkSettings
from graphmill.errors import InputError
from graphmill.runtime.usage import format_bytes, usable_memory
from graphmill.walks.sampler import Sampler

log = logging.getLogger(__name__)

_UNIT_BITS = {"b": 0, "k": 10, "": 20, "m": 20, "g": 30, "t": 40, "p": 50}


def walk_budget(settings: SparkSettings, conf: Iterable[tuple[str, str]]) -> float:
    """The bytes that the mapped graph may take. `conf` is the session's, which has the cluster's defaults too."""
    if settings.walk_memory_gb:
        return settings.walk_memory_gb * 1e9
    if settings.master.startswith("local"):
        return usable_memory() / 2
    size = dict(conf).get("spark.executor.memory", "1g")
    if not (found := re.fullmatch(r"(\d+)(b|[kmgtp]?)b?", size.strip().lower())):
        raise InputError(
            f'spark.executor.memory is "{size}", which is not a whole number and a unit. Write it like 4g.'
        )
    return int(found[1]) << _UNIT_BITS[found[2]]


def mapped_bytes(sampler: Sampler) -> int:
    """The size of what `Sampler.load` maps, counting an arc that two relations share twice."""
    graph, views = sampler.graph, sampler.views
    num_arcs = sum(csr.neighbors.rows for view in views for way in view for csr in graph.shards_of(way))
    num_slots = sum(graph.type_named(view[0].src_type).count for view in views) if len(views) > 1 else graph.num_nodes
    slot_bytes, arc_bytes = (24, 16) if sampler.weighted else (16, 4)
    running_total = 8 * (sampler.samples.kind == "edges")
    return num_slots * (slot_bytes + running_total) + num_arcs * arc_bytes


def needs_shuffles(model_name: str, sampler: Sampler, budget: float) -> bool:
    size, num_shards = mapped_bytes(sampler), sampler.graph.num_shards
    if size <= budget:
        return False
    sizes = (
        f'model "{model_name}" walks on {format_bytes(size)}, and spark.walk_memory_gb allows {format_bytes(budget)}'
    )
    if size / num_shards > budget:
        log.warning("%s. Even one shard takes %s: raise that, or graph.shards", sizes, format_bytes(size / num_shards))
    if num_shards > 1:
        log.info("%s, so its walkers move between %d shards by shuffles", sizes, num_shards)
    return num_shards > 1
