"""Published embeddings, for consumers. Needs no Spark, Airflow or torch."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.errors import InputError, suggest
from graphmill.store.location import Location
from graphmill.store.parts import as_matrix, places_in, read_table, unit
from graphmill.store.versions import VersionManifest, Versions

Id = int | str


def load(url: str | os.PathLike[str], model: str | None = None) -> "Embeddings":
    """Open a model of the live version under `<workdir>/<name>`, or of the version whose folder `url` is.

    `model` may be left out where the version has only one.
    """
    folder = Location(os.path.expanduser(url))
    if not (folder / "manifest.json").exists():
        folder = Versions(folder).folder(Versions(folder).live())
    manifest = VersionManifest.read(folder / "manifest.json")
    return Embeddings(folder, manifest, _choose("model", model, list(manifest.models), manifest.version))


def _choose(what: str, wanted: str | None, known: list[str], version: str) -> str:
    if wanted in known or (wanted is None and len(known) == 1):
        return wanted or known[0]
    if wanted is None:
        raise InputError(f"Version {version} has more than one {what}. Name one of: {', '.join(known)}.")
    raise InputError(f'Version {version} has no {what} "{wanted}". {suggest(wanted, known)}')


class Embeddings:
    """One model of one version, from `load`. It stays on that version, and checks every file that it reads.

    `type` may be left out of each method where the graph has only one node type.
    """

    def __init__(self, folder: Location, manifest: VersionManifest, model: str) -> None:
        self.version, self.model, self.dim = manifest.version, model, manifest.models[model].dim
        self._folder, prefix = folder, f"{model}/embeddings/"
        self._files = [(file.path.split("/")[2], file) for file in manifest.files if file.path.startswith(prefix)]
        self.types = sorted({kind for kind, _ in self._files})

    def __repr__(self) -> str:
        return f"Embeddings(version={self.version!r}, model={self.model!r}, dim={self.dim}, types={self.types})"

    def table(self, type: str | None = None) -> pa.Table:
        """A type's nodes by index, and then the carried ones, with the columns `id`, `vector` and `status`."""
        return pa.concat_tables(self.parts(type))

    def ids(self, type: str | None = None) -> list[Id]:
        """A type's IDs, in the order of `vectors`."""
        return [each for part in self.parts(type, ["id"]) for each in part["id"].to_pylist()]

    def vectors(self, type: str | None = None, ids: Iterable[Id] | None = None) -> NDArray[np.float32]:
        """A row for each of a type's nodes, or for each of `ids`. An unknown ID raises KeyError."""
        if ids is None:
            return np.concatenate([as_matrix(part["vector"]) for part in self.parts(type, ["vector"])])
        wanted = [str(each) for each in ids]
        result, missing = np.zeros((len(wanted), self.dim), np.float32), np.ones(len(wanted), bool)
        for part in self.parts(type):
            places = places_in(pa.array(wanted, pa.string()), part["id"])
            result[places >= 0] = as_matrix(part["vector"])[places[places >= 0]]
            missing &= places < 0
            if not missing.any():
                return result
        raise KeyError(wanted[missing.argmax()])

    def similar(self, id: Id, type: str | None = None, k: int = 10) -> list[tuple[Id, float]]:
        """The `k` nodes of the same type with the highest cosine, best first. Carried and cold nodes are left out."""
        [query] = self.vectors(type, [id])
        if not query.any():
            return []
        best: list[tuple[Any, float]] = []
        for part in self.parts(type):
            usable = pc.is_in(part["status"], pa.array(["trained", "inferred"]))
            part = part.filter(pc.and_(usable, pc.not_equal(part["id"].cast(pa.string()), str(id))))
            scores = unit(as_matrix(part["vector"])) @ unit(query[None])[0]
            top = np.argsort(-scores, kind="stable")[:k]
            best += zip(part["id"].take(top).to_pylist(), scores[top].tolist(), strict=True)
            best = sorted(best, key=lambda pair: -pair[1])[:k]
        return best

    def parts(self, type: str | None = None, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """`table`, a file at a time, for tables that do not fit in memory."""
        chosen = _choose("node type", type, self.types, self.version)
        return (read_table(self._folder, file, columns) for kind, file in self._files if kind == chosen)
