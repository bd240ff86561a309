"""A version's published lists, read by ID."""

from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.parts import indices_in, read_table

_PARTS_KEPT = 16


def list_names(manifest: VersionManifest, model: str) -> list[str]:
    return sorted({file.path.split("/")[2] for file in manifest.files if file.path.startswith(f"{model}/topk/")})


def all_lists(manifest: VersionManifest) -> list[tuple[str, str]]:
    return [(model, name) for model in manifest.models for name in list_names(manifest, model)]


def default_list_path(model: str, name: str) -> str:
    return f"{model}/defaults/{name}.parquet"


class PublishedLists:
    """It holds every ID, and the parts that were last asked for. With `parts`, it looks only in those."""

    def __init__(
        self, folder: Location, manifest: VersionManifest, model: str, name: str, parts: list[int] | None = None
    ) -> None:
        stems = ("",) if parts is None else (f"part-{number:05d}." for number in parts)
        prefixes = tuple(f"{model}/topk/{name}/{stem}" for stem in stems)
        self._files = [file for file in manifest.files if file.path.startswith(prefixes)]
        self._default = next((file for file in manifest.files if file.path == default_list_path(model, name)), None)
        self._folder, self._read = folder, lru_cache(_PARTS_KEPT)(partial(read_table, folder))

    @cached_property
    def _ids(self) -> list[pa.ChunkedArray]:
        return [read_table(self._folder, file, ["id"])["id"].cast(pa.string()) for file in self._files]

    def rows(self, ids: pa.Array) -> list[dict[str, Any] | None]:
        """Each ID's row, or else the default list, or else None."""
        default = self._read(self._default).to_pylist()[0] if self._default else None
        distinct = (wanted := ids.cast(pa.string())).unique()
        found: dict[str, dict[str, Any]] = {}
        for file, its_ids in zip(self._files, self._ids, strict=True):
            if len(places := np.flatnonzero(indices_in(its_ids, distinct) >= 0)):
                found |= {str(row["id"]): row for row in self._read(file).take(places).to_pylist()}
        return [found.get(each, default) for each in wanted.to_pylist()]


def first_ids(folder: Location, manifest: VersionManifest) -> list[str]:
    """A few IDs that have lists, as examples."""
    ids: list[object] = []
    for model, name in all_lists(manifest):
        file = next(file for file in manifest.files if file.path.startswith(f"{model}/topk/{name}/"))
        ids += read_table(folder, file, ["id"])["id"][:2].to_pylist()
    return list(dict.fromkeys(map(str, ids)))
