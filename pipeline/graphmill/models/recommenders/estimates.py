"""The memory, disk and time that fitting a recommender takes. The figures are from `benchmarks.blend_size`."""

from collections.abc import Sequence
from typing import NamedTuple

from graphmill.config.resources import InputSize, Resources
from graphmill.config.schema import Config
from graphmill.config.sharding import SAMPLE_EVENTS, count_shards, count_sums, needs_spark
from graphmill.runtime.usage import usable_cores

_WORKING_BYTES = 600 << 20  # the ranker's examples, and the blocks of a product
_EVENT_BYTES = 200  # in the sample or in a task's shard, while it is sorted and merged
_COPIES_OF_MATRICES = 2  # while a fit puts them together
_NODE_BYTES = 40  # its degree, its status and its place in the sample
_HISTORY_BYTES = 24  # of a pair
_SCRATCH_BYTES = 125  # of an event: itself, its pair with and without the latest period, and its part in one product


class LogSize(NamedTuple):
    users: int
    items: int
    rows: int


class Needs(NamedTuple):
    """Of one algorithm for one log. Seconds are those of one core."""

    stored_bytes: int  # besides the users' histories
    fit_seconds: float
    seconds_per_list: float
    sum_bytes: int = 0  # of the largest array that its tasks add up


def resources_of(config: Config, size: InputSize, logs: Sequence[tuple[LogSize, Needs]], num_lists: int) -> Resources:
    """The logs are fitted one after another."""
    rows, stored = max((log.rows for log, _ in logs), default=0), sum(needs.stored_bytes for _, needs in logs)
    num_shards, on_spark = count_shards(config, rows), needs_spark(config, rows)
    tasks_here = min(num_shards, usable_cores()) * config.spark.master.startswith("local")
    events_here = min(rows, SAMPLE_EVENTS) + tasks_here * rows // num_shards
    largest_sum = max((needs.sum_bytes for _, needs in logs), default=0) * (num_shards > 1)
    sums_here = count_sums(tasks_here, largest_sum) * largest_sum * bool(tasks_here)
    scratch = _SCRATCH_BYTES * rows * len(logs) * (num_shards > 1) + sums_here
    for_events = _WORKING_BYTES + _EVENT_BYTES * events_here + _NODE_BYTES * size.num_nodes
    list_seconds = num_lists * max((needs.seconds_per_list for _, needs in logs), default=0)
    return Resources(
        memory=for_events + _COPIES_OF_MATRICES * stored + 2 * sums_here,
        disk=stored + _HISTORY_BYTES * sum(log.rows for log, _ in logs),
        advice="Drop rare items with graph.min_degree, or use a host with more memory.",
        scratch_disk=scratch * on_spark,
        temp_disk=scratch * (not on_spark),
        fit_seconds=sum(needs.fit_seconds for _, needs in logs),
        list_seconds=list_seconds,
    )
