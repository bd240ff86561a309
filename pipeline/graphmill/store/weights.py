"""What a published model has learnt beside its nodes' vectors: named arrays, such as a network's weights."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse

from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray
from graphmill.store.parts import read_array, write_array
from graphmill.store.records import Document

TOKEN_HASHES, TOKEN_VECTORS = "token_hashes", "token_vectors"
_CSR = ("data", "indices", "indptr", "shape")  # a sparse array is stored as these, named `<name>.csr.<part>`


class Weights(Document):
    """Stored in the model's `state`. The arrays' paths start at the version's folder."""

    settings: dict[str, Any]  # the model's
    item_type: str | None  # of a session model
    classes: list[str]  # of a supervised one
    arrays: dict[str, StoredArray]

    @staticmethod
    def path(model: str) -> str:
        return f"{model}/state/weights.json"

    @classmethod
    def of(cls, version: Location, model: str) -> Self:
        return cls.read(version / cls.path(model))


def write_weights(root: Location, folder: str, arrays: Mapping[str, Any]) -> dict[str, StoredArray]:
    dense: dict[str, Any] = {}
    for name, array in arrays.items():
        csr = sparse.csr_array(array) if sparse.issparse(array) else None
        dense |= {name: array} if csr is None else {f"{name}.csr.{part}": getattr(csr, part) for part in _CSR}
    return {name: write_array(root, f"{folder}/{name}", np.asarray(array)) for name, array in dense.items()}


def weight_names(arrays: Mapping[str, StoredArray]) -> set[str]:
    """All but those of the features' vectors, which only training needs."""
    return {name.partition(".csr.")[0] for name in arrays} - {TOKEN_HASHES, TOKEN_VECTORS}


def read_weight(root: Location, arrays: Mapping[str, StoredArray], name: str) -> Any:
    if f"{name}.csr.data" not in arrays:
        return read_array(root, arrays[name])
    *parts, shape = (read_array(root, arrays[f"{name}.csr.{part}"]) for part in _CSR)
    return sparse.csr_array(tuple(parts), tuple(shape))
