"""Sending each row to the partition that it names, as `repartitionById` does from Spark 4.1 on.

`repartition` goes by the Murmur3 hash of a key, so the numbers themselves would collide, and leave a third of the
partitions empty. But on 32-bit integers that hash can be inverted, which gives each partition a key of its own.
"""

import json

from pyspark.sql import Column, DataFrame, functions

_SEED = 42  # Spark's. Bucketed tables depend on it, so it does not change
_SIZE = 1 << 32


def repartition_by_id(frame: DataFrame, num_partitions: int, number: Column) -> DataFrame:
    """Each row goes to the partition `number % num_partitions`."""
    # As one text, since a list would cost a call to the JVM for each entry.
    keys = json.dumps([_key_with_hash(partition) for partition in range(num_partitions)])
    table = functions.from_json(functions.lit(keys), "array<int>")
    return frame.repartition(num_partitions, table[functions.pmod(number, num_partitions).cast("int")])


def _key_with_hash(bits: int) -> int:
    """Undo the steps of Murmur3 on four bytes, the last one first."""
    bits = _divide(bits ^ bits >> 16, 0xC2B2AE35)
    bits = _divide(bits ^ bits >> 13 ^ bits >> 26, 0x85EBCA6B)
    bits = _divide((bits ^ bits >> 16 ^ 4) - 0xE6546B64, 5)
    bits = _divide(_rotate_right(bits, 13) ^ _SEED, 0x1B873593)
    bits = _divide(_rotate_right(bits, 15), 0xCC9E2D51)
    return bits - _SIZE * (bits >> 31)


def _divide(bits: int, factor: int) -> int:
    return bits * pow(factor, -1, _SIZE) % _SIZE


def _rotate_right(bits: int, count: int) -> int:
    return (bits >> count | bits << 32 - count) % _SIZE
