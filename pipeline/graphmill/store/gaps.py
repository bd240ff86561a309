"""Where a cleaned copy of a version has lost nodes. Its models' arrays still count those nodes."""

from typing import ClassVar, Self

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.records import Document


class Gaps(Document):
    PATH: ClassVar[str] = "gaps.json"

    indices: dict[str, list[int]] = {}  # by type, ascending: the indices that the nodes were trained with

    @classmethod
    def of(cls, folder: Location, manifest: VersionManifest) -> Self:
        return cls.read(folder / cls.PATH) if manifest.copy_of else cls()

    def trained_indices(self, kind: str, published: Array) -> Array:
        """The indices that the arrays have for the nodes with these published ones."""
        gaps = np.array(self.indices.get(kind, []), np.int64)
        indices: Array = published + np.searchsorted(gaps - np.arange(len(gaps)), published, "right")
        return indices

    def without(self, removed: dict[str, Array]) -> "Gaps":
        """After the nodes with these published indices have gone too."""
        added = {kind: self.trained_indices(kind, indices).tolist() for kind, indices in removed.items()}
        return Gaps(
            indices={kind: sorted(self.indices.get(kind, []) + added.get(kind, [])) for kind in self.indices | added}
        )
