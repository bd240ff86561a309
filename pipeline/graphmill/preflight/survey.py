"""The size of a run's graph, estimated in one pass over its input and without Spark."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.partitions import find_partitions
from graphmill.ingest.read import plan_splits, read_split
from graphmill.sampling import Array, kernel, mix

# Past this many rows of a relation, the rest are taken to bring new nodes at the same rate.
MAX_ROWS = 100_000_000
_REGISTER_BITS = 14  # for an error of about 1%


@dataclass(frozen=True)
class Survey:
    files: int
    input_bytes: int
    rows: int
    id_bytes: float  # the mean length of an ID
    nodes: dict[str, int]
    edges: dict[str, int]


@kernel
def _hash_strings(offsets: Array, data: Array) -> Array:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        bits = np.uint64(0)
        for byte in data[offsets[index] : offsets[index + 1]]:
            bits = mix(bits, byte)
        hashes[index] = bits
    return hashes


@kernel
def _observe(registers: Array, hashes: Array) -> None:
    """HyperLogLog: each register keeps the longest run of zeros among the hashes that fall to it."""
    for value in hashes:
        bits = mix(value, 0)
        register, run = bits >> np.uint64(64 - _REGISTER_BITS), 1
        while run < 64 - _REGISTER_BITS and not bits & np.uint64(1):
            bits >>= np.uint64(1)
            run += 1
        registers[register] = max(registers[register], run)


def _distinct(registers: Array) -> float:
    size, empty = len(registers), np.count_nonzero(registers == 0)
    estimate = 0.7213 * size**2 / np.sum(0.5**registers)
    return float(size * np.log(size / empty) if empty and estimate < 2.5 * size else estimate)


def _hashes(ids: pa.Array) -> Array:
    ids = ids.cast(pa.large_string())
    _, offsets, data = ids.buffers()
    bounds = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    return _hash_strings(bounds, np.frombuffer(data or b"", np.uint8))


def survey(config: Config, data_date: date) -> Survey:
    counters: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros(1 << _REGISTER_BITS, np.int64))
    scales: dict[tuple[str, str], float] = defaultdict(lambda: 1.0)
    files = input_bytes = rows = id_bytes = num_ids = 0
    for name, relation in config.edges.items():
        if relation.sql:
            continue
        its_files = [file for partition in find_partitions(config, name, data_date) for file in partition.files]
        splits = [split for file in its_files for split in plan_splits(file, relation, relation.columns).splits]
        read = done = 0
        while done < len(splits) and read < MAX_ROWS:
            for batch in read_split(splits[done]):
                ends = batch.select(["src", "dst"]).drop_null()
                src, dst = _hashes(ends["src"]), _hashes(ends["dst"])
                _observe(counters["nodes", relation.src_type], src)
                _observe(counters["nodes", relation.dst_type], dst)
                _observe(counters["edges", name], src + dst * np.uint64(1 if relation.symmetric else 3))
                read, num_ids, id_bytes = read + len(batch), num_ids + 2 * len(ends), id_bytes + ends.nbytes
            done += 1
        if not counters["edges", name].any():
            raise InputError(f'relation "{name}" has no rows with two IDs. See how it is read: graphmill inspect FILE')
        scale = len(splits) / done
        for key in (("nodes", relation.src_type), ("nodes", relation.dst_type), ("edges", name)):
            scales[key] = max(scales[key], scale)
        files, rows = files + len(its_files), rows + round(read * scale)
        input_bytes += sum(file.size for file in its_files)
    counts = {key: round(_distinct(registers) * scales[key]) for key, registers in counters.items()}
    return Survey(
        files=files,
        input_bytes=input_bytes,
        rows=rows,
        id_bytes=max(id_bytes / max(num_ids, 1) - 4, 0),  # less Arrow's offset
        nodes={kind: counts.get(("nodes", kind), 1) for kind in config.node_types},
        edges={name: counts.get(("edges", name), 1) for name in config.relations},
    )
