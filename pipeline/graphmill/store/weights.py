"""What a published model has learnt beside its nodes' vectors: a network's weights, and its features' vectors."""

from typing import Any, Self

from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray
from graphmill.store.parts import Array, read_array
from graphmill.store.records import Document

TOKEN_HASHES, TOKEN_VECTORS = "token_hashes", "token_vectors"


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


def network_weights(root: Location, arrays: dict[str, StoredArray]) -> dict[str, Array]:
    """Read all but the features' vectors, which only training needs."""
    return {name: read_array(root, each) for name, each in arrays.items() if name not in (TOKEN_HASHES, TOKEN_VECTORS)}
