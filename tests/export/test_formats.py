"""The output formats of Euler and Graph4Rec, read back as their users' jobs read them."""

import io
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pytest

from graphmill.export.formats import encode_part

VECTORS = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
IDS = [[7, 0, 2**63 - 1], ["red shoe", "a\tb\nc", "100%25"]]


def encode(format, ids):
    return dict(encode_part(format, "item", 12, pa.array(ids), VECTORS, pa.array(["trained"] * 3)))


@pytest.mark.parametrize("ids", IDS)
def test_euler(ids):
    files = encode("euler", ids)
    matrix = np.load(io.BytesIO(files.pop("euler/item/embedding_12.npy")))
    np.testing.assert_array_equal(matrix, VECTORS, strict=True)
    assert list(map(unquote, files.pop("euler/item/id_12.txt").decode().splitlines())) == list(map(str, ids))
    assert not files


@pytest.mark.parametrize("ids", IDS)
def test_graph4rec(ids):
    lines = encode("graph4rec", ids)["graph4rec/item/part-00012.txt"].decode().splitlines()
    words, numbers = zip(*(line.split("\t") for line in lines), strict=True)
    assert list(map(unquote, words)) == list(map(str, ids))
    np.testing.assert_array_equal(np.array([row.split(" ") for row in numbers], np.float32), VECTORS)


def test_the_other_formats_paths():
    assert [path for format in ("parquet", "npy", "word2vec") for path in encode(format, IDS[0])] == [
        "embeddings/item/part-00012.parquet",
        "npy/item/part-00012.npy",
        "npy/item/part-00012.ids.txt",
        "word2vec/item/part-00012.txt",
    ]
