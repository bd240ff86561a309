"""What a published model has learnt beside its nodes' vectors: named arrays, such as a network's weights."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.runtime.pieces import PiecedArray, PiecedMatrix
from graphmill.store.edge_types import EdgeTypes
from graphmill.store.location import Location
from graphmill.store.outputs import Part, StoredArray
from graphmill.store.parts import read_array, write_array
from graphmill.store.records import Document, read_file

TOKEN_HASHES, TOKEN_VECTORS = "token_hashes", "token_vectors"
_CSR = ("data", "indices", "indptr", "shape")  # a sparse array is stored as these, named `<name>.csr.<part>`
# Of a part: small where a task reads only its own rows, and large so that a whole matrix can be mapped where it lies.
_PIECE_BYTES, _WHOLE_BYTES = 8 << 20, 250 << 20


class Weights(Document):
    """Stored in the model's `state`. The arrays' paths start at the version's folder."""

    settings: dict[str, Any]  # the model's
    item_type: str | None  # of a session model
    classes: list[str]  # of a supervised one
    arrays: dict[str, StoredArray]
    edge_types: EdgeTypes | None = None

    @staticmethod
    def path(model: str) -> str:
        return f"{model}/state/weights.json"

    @classmethod
    def of(cls, version: Location, model: str) -> Self:
        return cls.read(version / cls.path(model))


def flattened(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """With each sparse matrix as its four dense arrays."""
    dense: dict[str, Any] = {}
    for name, array in arrays.items():
        if isinstance(array, PiecedMatrix) or sparse.issparse(array):
            csr = sparse.csr_array(array) if sparse.issparse(array) else array
            dense |= {f"{name}.csr.{part}": getattr(csr, part) for part in _CSR}
        else:
            dense[name] = array
    return {name: each if isinstance(each, PiecedArray) else np.asarray(each) for name, each in dense.items()}


def whole_names(names: Iterable[str]) -> set[str]:
    """The names that the arrays had before they were `flattened`."""
    return {name.partition(".csr.")[0] for name in names}


def unflattened(name: str, names: Container[str], read: Callable[[str], Any]) -> Any:
    """`read` gives one of the dense arrays, all of which are whole or all pieced."""
    if f"{name}.csr.data" not in names:
        return read(name)
    data, indices, indptr, shape = (read(f"{name}.csr.{part}") for part in _CSR)
    num_rows, num_columns = shape[:].tolist()
    if isinstance(data, PiecedArray):
        return PiecedMatrix(data, indices, indptr, (num_rows, num_columns))
    return sparse.csr_array((data, indices, indptr), (num_rows, num_columns))


def write_weights(root: Location, folder: str, arrays: Mapping[str, Any]) -> dict[str, StoredArray]:
    return {
        name: write_array(
            root, f"{folder}/{name}", each, _PIECE_BYTES if isinstance(each, PiecedArray) else _WHOLE_BYTES
        )
        for name, each in flattened(arrays).items()
    }


def write_rows(
    root: Location, folder: str, name: str, shape: tuple[int, int], blocks: Iterable[tuple[Array, Array]]
) -> dict[str, StoredArray]:
    """A sparse matrix of truths, as `write_weights` stores it. A block has its rows' lengths, and their columns."""
    written: dict[str, list[StoredArray]] = {part: [] for part in _CSR}

    def write(part: str, array: Array) -> None:
        stem = f"{folder}/{name}.csr.{part}-{len(written[part]):05d}"
        written[part].append(write_array(root, stem, array, _PIECE_BYTES))

    write("shape", np.array(shape))
    write("indptr", np.zeros(1, np.int64))
    num_entries = 0
    for lengths, columns in chain([(np.empty(0, np.int64), np.empty(0, np.int32))], blocks):
        write("indptr", num_entries + lengths.cumsum())
        write("indices", columns.astype(np.int32))
        write("data", np.ones(len(columns), bool))
        num_entries += len(columns)
    return {f"{name}.csr.{part}": StoredArray.joined(arrays) for part, arrays in written.items()}


def copied_weights(
    root: Location, arrays: Mapping[str, StoredArray], folder: str
) -> tuple[dict[str, StoredArray], Iterator[tuple[str, bytes]]]:
    """The same arrays under `folder` of another root, and the path and content of each file to write there."""
    copies, sources = {}, list[tuple[str, Part]]()
    for name, stored in arrays.items():
        paths = [f"{folder}/{name}-{number:05d}.npy" for number in range(len(stored.parts))]
        sources += zip(paths, stored.parts, strict=True)
        parts = [part.model_copy(update={"path": path}) for part, path in zip(stored.parts, paths, strict=True)]
        copies[name] = stored.model_copy(update={"parts": parts})
    return copies, ((path, read_file(root, part)) for path, part in sources)


def weight_names(arrays: Mapping[str, StoredArray]) -> set[str]:
    """All but those of the features' vectors, which only training needs."""
    return whole_names(arrays) - {TOKEN_HASHES, TOKEN_VECTORS}


def read_weight(
    root: Location,
    arrays: Mapping[str, StoredArray],
    name: str,
    read: Callable[[Location, StoredArray], Any] = read_array,
) -> Any:
    return unflattened(name, arrays, lambda part: read(root, arrays[part]))
