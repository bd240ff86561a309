"""Edge lists of any size with power-law degrees, written a chunk at a time."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from graphmill.runtime.arrays import Array

_ROWS_PER_FILE = 5_000_000
_SKEW = 3  # the share of nodes with degree d then falls as d^-2.5


def write_edges(folder: Path, num_sources: int, num_targets: int, num_rows: int, seed: int) -> None:
    """IDs run from 0, and each occurs. Some rows repeat, as in a log, so the graph has weights."""
    assert num_rows >= max(num_sources, num_targets)
    folder.mkdir()
    random = np.random.default_rng(seed)
    for start in range(0, num_rows, _ROWS_PER_FILE):
        rows = _scatter(np.arange(start, min(start + _ROWS_PER_FILE, num_rows)), num_rows)
        ends = {}
        for name, count, first in (("src", num_sources, 0), ("dst", num_targets, num_rows - num_targets)):
            drawn = (random.random(len(rows)) ** _SKEW * count).astype(np.int64)
            ends[name] = _scatter(np.where((rows >= first) & (rows < first + count), rows - first, drawn), count)
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
        pyarrow.csv.write_csv(pa.table(ends), folder / f"part-{start // _ROWS_PER_FILE:03d}.tsv", options)


def _scatter(numbers: Array, count: int) -> Array:
    """A permutation of `0..count-1` that sends neighbours far apart."""
    step = next(each for each in range(int(0.618 * count), count) if math.gcd(each, count) == 1)
    return numbers * step % count
