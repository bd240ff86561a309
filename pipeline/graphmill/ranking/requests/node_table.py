"""A version's nodes of one type, found by ID in a time that does not grow with their number."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.ranking.fresh import placed, unknown_nodes
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.stored import VersionModel
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import hash_text

_MAX_HELD_BYTES = 1 << 30  # of a model's vectors. More are read again for each request
_VECTORS_AT_ONCE = 1 << 15


class NodeTable:
    def __init__(self, model: VersionModel, type: str) -> None:
        self._model, self._type, published = model, type, model.published
        self.is_held = 4 * published.dim * sum(published.statuses.values()) <= _MAX_HELD_BYTES
        self.ids = pa.concat_arrays([ids for ids, _ in model.parts(type)])  # null for a node that was deleted
        self._texts = self.ids.cast(pa.large_string())
        hashes = hash_text(self._texts.fill_null(""))
        self._order = np.argsort(hashes)
        self._hashes = hashes[self._order]

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: pa.Array | Sequence[str]) -> Array:
        """The index of the node with each ID, or -1."""
        wanted = ids.cast(pa.large_string()) if isinstance(ids, pa.Array) else pa.array(ids, pa.large_string())
        if not (len(wanted) and len(self)):
            return np.full(len(wanted), -1)
        found = self._order[np.searchsorted(self._hashes, hash_text(wanted)).clip(max=len(self) - 1)]
        is_same = pc.equal(self._texts.take(found), wanted).fill_null(False)
        return np.where(is_same.to_numpy(zero_copy_only=False), found, -1)

    def at(self, indices: Array) -> Nodes:
        """The index -1 gives an unknown node."""
        if not (is_there := indices >= 0).any():
            return unknown_nodes(self._type, len(indices), self._model.published.dim)
        if self.is_held:
            return placed(self._model.at(self._type, indices[is_there]), is_there)
        return placed(self._model.look_up(self._type, self.ids.take(indices[is_there])), is_there)

    def listable(self) -> Iterable[Nodes]:
        """As the export has them: in parts, or without vectors as one."""
        return self._held if self.is_held else (part[part.listable] for _, part in self._model.parts(self._type))

    @cached_property
    def _held(self) -> list[Nodes]:
        nodes = self._model.all_nodes(self._type)
        step = _VECTORS_AT_ONCE if nodes.vectors.size else max(len(nodes), 1)
        parts = (nodes[start : start + step] for start in range(0, len(nodes), step))
        return [part if part.listable.all() else part[part.listable] for part in parts]
