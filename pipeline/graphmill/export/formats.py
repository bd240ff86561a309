"""One part of a model's embeddings, in each export format."""

import re
from collections.abc import Iterator
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.store.parts import Array, as_lists, npy_bytes, parquet_bytes

# What would end a line or a word, and a percent sign that would be taken for an escape.
_BREAKS_LINE = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]|%(?=[0-9A-Fa-f]{2})")
_BREAKS_WORD = re.compile(r"\s|%(?=[0-9A-Fa-f]{2})")


def encode_part(
    format: str, ids: pa.Array, vectors: Array, statuses: pa.Array
) -> Iterator[tuple[str, str, bytes | memoryview]]:
    """Yield the folder, the file ending and the content of each of the format's files."""
    match format:
        case "parquet":
            table = pa.table({"id": ids, "vector": as_lists(vectors), "status": statuses})
            yield "embeddings", "parquet", parquet_bytes(table, "none")  # trained floats do not compress
        case "npy":
            yield "npy", "npy", npy_bytes(vectors)
            yield "npy", "ids.txt", "".join(f"{word}\n" for word in _escaped(ids, _BREAKS_LINE)).encode()
        case "word2vec":
            yield "word2vec", "txt", _word2vec(ids, vectors)


def _escaped(ids: pa.Array, unsafe: re.Pattern[str]) -> list[str]:
    """Percent-encode what the format cannot hold. `urllib.parse.unquote` gives the ID back."""
    return [unsafe.sub(lambda found: quote(found[0]), str(each)) for each in ids.to_pylist()]


def _word2vec(ids: pa.Array, vectors: Array) -> bytes:
    count, dim = vectors.shape
    words, text = _escaped(ids, _BREAKS_WORD), [f"{count} {dim}\n".encode()]
    for start in range(0, count, 4096):
        rows = vectors[start : start + 4096]
        numbers = pa.array(rows.reshape(-1)).cast(pa.string())  # the shortest text that reads back equal
        joined = pc.binary_join(pa.ListArray.from_arrays(np.arange(len(rows) + 1) * dim, numbers), " ")
        lines = zip(words[start : start + 4096], joined.to_pylist(), strict=True)
        text.append("".join(f"{word} {line}\n" for word, line in lines).encode())
    return b"".join(text)
