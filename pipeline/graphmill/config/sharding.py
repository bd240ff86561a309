"""Into how many shards of users a log is cut, and where their tasks run."""

import math

from graphmill.config.schema import Config, Spark

SAMPLE_EVENTS = 2_000_000  # a log with no more is one shard, and its own sample
SHARD_EVENTS = 1_000_000
MAX_THREADED_EVENTS, MAX_THREADED_BYTES = 10_000_000, 200_000_000  # of the input
_BYTES_OF_SUMS = 4 << 30


def count_shards(config: Config, num_events: int) -> int:
    return max(math.ceil(num_events / SHARD_EVENTS) if num_events > SAMPLE_EVENTS else 1, config.graph.shards or 1)


def needs_spark(config: Config, num_events: int) -> bool:
    """Threads are quicker for a log of a few shards, unless the config says how to run Spark."""
    return count_shards(config, num_events) > 1 and (num_events > MAX_THREADED_EVENTS or config.spark != Spark())


def count_sums(num_tasks: int, size: int) -> int:
    """How many of some tasks add up a share of a sum of this many bytes. Each holds two, and the driver reads all."""
    return max(1, min(num_tasks, _BYTES_OF_SUMS // max(size, 1)))
