"""One part of a model's embeddings, in each export format."""

import re
from collections.abc import Iterator
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.runtime.arrays import Array
from graphmill.store.outputs import STATUS_NAMES
from graphmill.store.parts import as_lists, npy_bytes, parquet_bytes

# What would end a line or a word, and a percent sign that would be taken for an escape.
_BREAKS_LINE = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]|%(?=[0-9A-Fa-f]{2})")
_BREAKS_CELL = re.compile(rf"\t|{_BREAKS_LINE.pattern}")
_BREAKS_WORD = re.compile(r"\s|%(?=[0-9A-Fa-f]{2})")


def status_names(statuses: Array) -> pa.Array:
    return pa.array(STATUS_NAMES).take(statuses)


def embedding_table(ids: pa.Array, vectors: Array, statuses: pa.Array) -> pa.Table:
    return pa.table({"id": ids, "vector": as_lists(vectors), "status": statuses})


def encode_part(
    format: str, node_type: str, number: int, ids: pa.Array, vectors: Array, statuses: pa.Array
) -> Iterator[tuple[str, bytes | memoryview]]:
    """Yield the path, from the model's folder, and the content of each of the format's files."""
    stem = f"{node_type}/part-{number:05d}"
    match format:
        case "parquet":
            table = embedding_table(ids, vectors, statuses)
            yield f"embeddings/{stem}.parquet", parquet_bytes(table, "none")  # trained floats do not compress
        case "npy":
            yield f"npy/{stem}.npy", npy_bytes(vectors)
            yield f"npy/{stem}.ids.txt", _id_lines(ids)
        case "word2vec":
            heading = "{} {}\n".format(*vectors.shape).encode()
            yield f"word2vec/{stem}.txt", heading + _vector_lines(_escaped(ids, _BREAKS_WORD), " ", vectors)
        case "euler":
            # Euler numbers these by worker, and here each part stands for one.
            yield f"euler/{node_type}/embedding_{number}.npy", npy_bytes(vectors)
            yield f"euler/{node_type}/id_{number}.txt", _id_lines(ids)
        case "graph4rec":
            yield f"graph4rec/{stem}.txt", _vector_lines(_escaped(ids, _BREAKS_CELL), "\t", vectors)


def _escaped(ids: pa.Array, unsafe: re.Pattern[str]) -> list[str]:
    """Percent-encode what the format cannot hold. `urllib.parse.unquote` gives the ID back."""
    return [unsafe.sub(lambda found: quote(found[0]), str(each)) for each in ids.to_pylist()]


def _id_lines(ids: pa.Array) -> bytes:
    return "".join(f"{word}\n" for word in _escaped(ids, _BREAKS_LINE)).encode()


def _vector_lines(words: list[str], separator: str, vectors: Array) -> bytes:
    (count, dim), text = vectors.shape, []
    for start in range(0, count, 4096):
        rows = vectors[start : start + 4096]
        numbers = pa.array(rows.reshape(-1)).cast(pa.string())  # the shortest text that reads back equal
        joined = pc.binary_join(pa.ListArray.from_arrays(np.arange(len(rows) + 1) * dim, numbers), " ")
        lines = zip(words[start : start + 4096], joined.to_pylist(), strict=True)
        text.append("".join(f"{word}{separator}{line}\n" for word, line in lines).encode())
    return b"".join(text)
