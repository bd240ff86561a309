"""Arrays (npy) and tables (Parquet), stored as parts of bounded size and read by row range."""

import io
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import Part, StoredArray
from graphmill.store.records import DamagedError, StoredFile, read_file, write_file

PART_BYTES = 64 << 20
_PIECE_BYTES = 1 << 18
_VALUES_AT_ONCE = 1 << 14  # for Parquet to encode. Its default of 1,024 holds only a few vectors

MapParts = Callable[[Callable[[int], Part], range], Iterator[Part]]  # `map`, or that of a pool of threads


class Rows(Protocol):
    """What gives its rows as an array, a slice at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> Array: ...


def npy_bytes(array: Array) -> memoryview:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getbuffer()


def parquet_bytes(table: pa.Table, compression: str = "zstd") -> memoryview:
    buffer = pa.BufferOutputStream()
    repetitive = [field.name for field in table.schema if field.name in ("status", "relation", "reason", "file")]
    flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    options = {"use_dictionary": repetitive, "write_statistics": flat, "write_batch_size": _VALUES_AT_ONCE}
    pq.write_table(table, buffer, compression=compression, **options)
    return memoryview(buffer.getvalue())


def as_lists(matrix: Array) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.reshape(-1)), matrix.shape[1])


def as_matrix(lists: pa.ChunkedArray) -> Array:
    matrix: Array = lists.combine_chunks().flatten().to_numpy().reshape(len(lists), lists.type.list_size)
    return matrix


def indices_in(ids: pa.Array, among: pa.Array | pa.ChunkedArray) -> Array:
    """Where each ID stands in `among`, or -1. An integer matches its text."""
    common = ids.type if ids.type == among.type else pa.string()
    indices: Array = pc.index_in(ids.cast(common), among.cast(common)).fill_null(-1).to_numpy()
    return indices


def normalize(vectors: Array) -> Array:
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    return scaled


def write_array(
    root: Location,
    stem: str,
    array: Rows,
    part_bytes: int = PART_BYTES,
    tick: Callable[[], None] = lambda: None,
    with_crc: bool = False,
    map_parts: MapParts = map,
) -> StoredArray:
    """Write the parts, and call `tick` after each."""
    first = array[:1]
    step = max(1, part_bytes // max(1, first.nbytes))

    def write(start: int) -> Part:
        rows = array[start : start + step]
        file = write_file(root, f"{stem}-{start // step:05d}.npy", data := npy_bytes(rows))
        tick()
        return Part(**dict(file), rows=len(rows), crc32=zlib.crc32(data) if with_crc else None)

    parts = list(map_parts(write, range(0, len(array), step)))
    return StoredArray(dtype=first.dtype.str, row_shape=first.shape[1:], parts=parts)


def read_array(
    root: Location, stored: StoredArray, start: int = 0, stop: int | None = None, verify: bool = True
) -> Array:
    """Read rows `start:stop`. To `verify` a part against its checksum, all of it has to be read."""
    stop = stored.rows if stop is None else stop
    result, filled = np.empty((stop - start, *stored.row_shape), stored.dtype), 0
    for part, first, last in overlapping(stored.parts, start, stop):
        rows = result[filled : filled + last - first]
        if verify:
            rows[:] = read_part(root, stored, part)[first:last]
        else:
            begin = part.size - (part.rows - first) * rows[:1].nbytes
            if len(data := (root / part.path).read(begin, begin + rows.nbytes)) != rows.nbytes:
                raise DamagedError(f"{root / part.path} is shorter than its manifest says.")
            rows[:] = np.frombuffer(data, stored.dtype).reshape(rows.shape)
        filled += last - first
    return result


def read_part(root: Location, stored: StoredArray, part: Part) -> Array:
    """One whole part, with no copy made. It cannot be changed."""
    count = part.rows * math.prod(stored.row_shape)
    header = part.size - count * np.dtype(stored.dtype).itemsize
    return np.frombuffer(read_file(root, part, part.crc32), stored.dtype, count, header).reshape(
        part.rows, *stored.row_shape
    )


def fill_from_part(root: Location, part: Part, out: Array) -> bool:
    """Read a local part straight into `out`, and check each piece while it is in the cache.

    Returns False if the part is not local or not intact. `read_part` then reads it, or says what is wrong.
    """
    if part.crc32 is None or not (path := (root / part.path).local_path) or not path.is_file():
        return False
    with path.open("rb") as file:
        crc32, data = zlib.crc32(file.read(part.size - out.nbytes)), out.data.cast("B")
        for start in range(0, len(data), _PIECE_BYTES):
            piece = data[start : start + _PIECE_BYTES]
            crc32 = zlib.crc32(piece[: file.readinto(piece)], crc32)
        return crc32 == part.crc32 and not file.read(1)


def overlapping(parts: Sequence[Part], start: int, stop: int) -> Iterator[tuple[Part, int, int]]:
    """Yield each part that holds some of rows `start:stop`, with the range within the part."""
    offset = 0
    for part in parts:
        first, last = max(start - offset, 0), min(stop - offset, part.rows)
        if first < last:
            yield part, first, last
        offset += part.rows


def read_table(root: Location, part: StoredFile, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(read_file(root, part))).read(columns, use_threads=False)


class TableWriter:
    """Collects batches, and writes a Parquet part whenever they reach `part_bytes`."""

    def __init__(self, root: Location, stem: str, part_bytes: int = PART_BYTES) -> None:
        self._root, self._stem, self._part_bytes = root, stem, part_bytes
        self._batches: list[pa.RecordBatch] = []
        self._bytes = 0
        self._parts: list[Part] = []

    def add(self, batch: pa.RecordBatch) -> None:
        if batch.num_rows:
            self._batches.append(batch)
            self._bytes += batch.nbytes
        if self._bytes >= self._part_bytes:
            self._flush()

    def close(self) -> list[Part]:
        self._flush()
        return self._parts

    def _flush(self) -> None:
        if self._batches:
            table = pa.Table.from_batches(self._batches)
            file = write_file(self._root, f"{self._stem}-{len(self._parts):05d}.parquet", parquet_bytes(table))
            self._parts.append(Part(**dict(file), rows=table.num_rows))
        self._batches, self._bytes = [], 0
