"""The memory, disk and time that a run will take, from the size of its graph."""

from typing import NamedTuple

from graphmill.config.resources import Devices, InputSize, Resources
from graphmill.config.schema import Config
from graphmill.config.sharding import count_shards, needs_spark
from graphmill.runtime.usage import usable_cores
from graphmill.spark.session import driver_memory
from graphmill.store.run import QUERY_BYTES
from graphmill.store.splits import views_of

_PROCESS_BYTES = 300_000_000  # Python with torch, or with pyarrow and Numba
_EXPORT_COPIES = {"parquet": 1, "npy": 1, "euler": 1, "word2vec": 3, "graph4rec": 3}
_CLICK_BYTES = 16  # besides its IDs: a time and a place once accepted, and an index in its session
_EVENT_BYTES = 24  # a target, a weight, a time, a kind, a split and its views
_SHUFFLED_BYTES = 20  # of a row, besides its IDs
_ENTRY_BYTES = 7  # of a list: an ID and a score, compressed
_RULE_BYTES = 5  # of a pair of an owner and a target
_FEATURE_BYTES = 8  # a token and a value
_FEATURE_LOAD_COPIES = 4  # while a rank makes its matrix
_BASELINE_SCRATCH_BYTES = 65  # of a row
_START_SECONDS = 15
_SECONDS_PER_ROW, _BASELINE_SECONDS_PER_ROW = 7e-6, 2.1e-6  # of one core: to validate and number it, and for a fallback


class RunResources(NamedTuple):
    spark_memory: int
    train_memory: int  # on each host
    advice: str  # for when that is too much
    device_memory: int  # on each GPU
    disk: int
    checkpoint_disk: int  # on top, while a model trains for longer than the checkpoint interval
    temp_disk: int  # on each host that trains
    spark_disk: int  # in Spark's local folders, on all executors together
    scratch_disk: int  # on top of `disk`, while a recommender is fitted
    seconds: float  # on this host's cores
    untimed_models: list[str]  # which `seconds` leaves out


def _dataset_disk(size: InputSize, num_views: int) -> int:
    """IDs compress to about half their length. An arc is a neighbour and a weight, and each view has its own."""
    edges = size.rows * (size.id_bytes + _EVENT_BYTES) + num_views * 2 * size.num_edges * 12
    nodes = size.num_nodes * (2 * size.id_bytes + 8 * len(size.edges) * (1 + num_views))
    clicks = size.clicks.total * (size.id_bytes + _CLICK_BYTES)
    return int(edges + nodes + clicks) + 2 * size.features.values * _FEATURE_BYTES


def _spark_disk(size: InputSize, num_walked: int) -> int:
    """The dataset stage's largest shuffles, or later the mapped graph of each kind of walk, with weights."""
    shuffled = (size.rows + size.clicks.total) * (2 * max(size.id_bytes, 8) + _SHUFFLED_BYTES)
    return int(max(shuffled, num_walked * (32 * size.num_nodes + 2 * 16 * size.num_edges)))


def _core_seconds(config: Config, size: InputSize, needs: list[Resources]) -> float:
    rows, fits = size.rows + size.clicks.total, 1 + config.refits
    num_baselines = sum(model.has_fallback for model in config.models.values())
    of_models = sum(fits * (each.fit_seconds or 0) + each.list_seconds for each in needs)
    return rows * (_SECONDS_PER_ROW + fits * num_baselines * _BASELINE_SECONDS_PER_ROW) + of_models


def estimate_resources(config: Config, size: InputSize, devices: Devices) -> RunResources:
    """Raises InputError if a model cannot fit the devices at all."""
    models = list(config.models.values())
    needs = [model.estimate(config, size, devices) for model in models]
    samples = {str(model.inputs().samples): each.samples for model, each in zip(models, needs, strict=True)}
    copies = sum(_EXPORT_COPIES[each] for each in {"parquet", *config.export.formats})
    exported = 4 * size.num_nodes * sum(model.vector_dim for model in models) * copies
    per_rank = size.features.values * _FEATURE_BYTES * _FEATURE_LOAD_COPIES + _PROCESS_BYTES
    train_memory, advice = max(
        ((devices.ranks * (each.memory + per_rank) if model.engine == "distributed" else each.memory), each.advice)
        for model, each in zip(models, needs, strict=True)
    )
    heap = driver_memory(QUERY_BYTES if config.has_queries else size.input_bytes)
    # A refit, and the training of a blend's members, each have samples and models of their own.
    views = len(views_of(config))
    stages = sum(samples.values()) + sum(each.disk for each in needs)
    exported += sum(each.disk for model, each in zip(models, needs, strict=True) if model.engine == "workers")
    exported += _ENTRY_BYTES * sum(
        size.nodes.get(each.from_, 0) * each.k for model in models for each in model.topk.values()
    )
    # Each list keeps what `exclude` and `only` name for the reader, in its plan and in the version.
    named = [name for model in models for each in model.topk.values() for name in (*each.exclude, *each.only)]
    exported += 2 * _RULE_BYTES * sum(size.edges.get(name, 0) for name in named)
    rows = size.rows + size.clicks.total
    has_fallback = any(model.has_fallback for model in models)
    for_baselines = _BASELINE_SCRATCH_BYTES * rows * (has_fallback and count_shards(config, rows) > 1)
    scratch = max(for_baselines * needs_spark(config, rows), *(each.scratch_disk for each in needs))
    return RunResources(
        spark_memory=heap + (2 + usable_cores()) * _PROCESS_BYTES,  # which is also enough where threads do the work
        train_memory=train_memory + _PROCESS_BYTES,
        advice=advice,
        device_memory=max(each.device_memory for each in needs) * devices.on_gpu,
        disk=_dataset_disk(size, views) + stages * views + exported,
        checkpoint_disk=2 * max(each.checkpoint for each in needs),
        temp_disk=max(for_baselines * (not needs_spark(config, rows)), *(each.temp_disk for each in needs)),
        spark_disk=_spark_disk(size, views * len(samples.keys() - {"None"})),
        scratch_disk=max(scratch - exported, 0),  # which is gone before the export
        seconds=_START_SECONDS + _core_seconds(config, size, needs) / usable_cores(),
        untimed_models=[name for name, each in zip(config.models, needs, strict=True) if each.fit_seconds is None],
    )
