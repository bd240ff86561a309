"""Published embeddings, for consumers. Needs no Spark, Airflow or torch."""

import logging
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.errors import InputError, suggest
from graphmill.sessions.recommender import Recommender
from graphmill.store.location import Location
from graphmill.store.log import IncompleteLogError
from graphmill.store.outputs import LISTABLE, STATUS_NAMES
from graphmill.store.parts import as_matrix, indices_in, normalize, read_table
from graphmill.store.versions import VersionManifest, Versions
from graphmill.store.weights import Weights, network_weights

log = logging.getLogger(__name__)

Id = int | str


def load(url: str | os.PathLike[str], model: str | None = None, *, relation: str | None = None) -> "Embeddings":
    """Open a model of the live version under `<workdir>/<name>`, or of the version whose folder `url` is.

    `model` may be left out where the version has only one. `relation` picks a GATNE model's vectors for one.
    """
    folder = Location(os.path.expanduser(url))
    if not (manifest := VersionManifest.find(folder / "manifest.json")):
        versions = Versions(folder)
        live = _live(versions)
        folder, manifest = versions.folder(live), versions.manifest(live)
    return Embeddings(folder, manifest, _choose("model", model, list(manifest.models), manifest.version), relation)


def _live(versions: Versions) -> str:
    """Serving goes on while the log waits for its repair."""
    try:
        return versions.live()
    except IncompleteLogError as error:
        if not (version := versions.log.pointer()):
            raise
        log.warning("reading version %s, which current.json names. %s", version, error)
        return version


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

    def __init__(self, folder: Location, manifest: VersionManifest, model: str, relation: str | None = None) -> None:
        self.version, self.model, self.dim = manifest.version, model, manifest.models[model].dim
        self._folder, self._manifest, prefix = folder, manifest, f"{model}/embeddings/"
        if relation is not None:
            known = {file.path.split("/")[2] for file in manifest.files if file.path.startswith(f"{model}/relations/")}
            prefix = f"{model}/relations/{_choose('vectors for the relation', relation, sorted(known), self.version)}/"
        self._files = [(file.path.split("/")[-2], file) for file in manifest.files if file.path.startswith(prefix)]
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
        """A row for each of a type's nodes, or for each item of the list `ids`. An unknown ID raises KeyError."""
        if ids is None:
            return np.concatenate([as_matrix(part["vector"]) for part in self.parts(type, ["vector"])])
        wanted = [str(each) for each in ids]
        result, missing = np.zeros((len(wanted), self.dim), np.float32), np.ones(len(wanted), bool)
        for part in self.parts(type):
            places = indices_in(pa.array(wanted, pa.string()), part["id"])
            result[places >= 0] = as_matrix(part["vector"])[places[places >= 0]]
            missing &= places < 0
            if not missing.any():
                return result
        raise KeyError(wanted[missing.argmax()])

    def similar(self, id: Id, type: str | None = None, k: int = 10) -> list[tuple[Id, float]]:
        """The `k` nodes of the same type with the highest cosine, best first. Carried and cold nodes are left out."""
        if k < 0:
            raise InputError(f"k is {k}. Ask for a number of neighbours that is not negative.")
        [query] = self.vectors(type, [id])
        if not query.any():
            return []
        best: list[tuple[Any, float]] = []
        for part in self.parts(type):
            usable = pc.is_in(part["status"], pa.array([status.name for status in LISTABLE]))
            part = part.filter(pc.and_(usable, pc.not_equal(part["id"].cast(pa.string()), str(id))))
            scores = normalize(as_matrix(part["vector"])) @ normalize(query[None])[0]
            top = np.argsort(-scores, kind="stable")[:k]
            best += zip(part["id"].take(top).to_pylist(), scores[top].tolist(), strict=True)
            best = sorted(best, key=lambda pair: -pair[1])[:k]
        return best

    def recommend(
        self, sessions: Iterable[Iterable[Id]], k: int = 20, exclude_seen: bool = False
    ) -> list[list[tuple[Id, float]]]:
        """For a session model: the `k` likeliest next items of each session, whose clicks come oldest first.

        Unknown items are skipped, and a session with no known item gets an empty list.
        """
        if k < 1:
            raise InputError(f"k is {k}. Ask for at least one item.")
        clicks = pa.array([_as_session(session) for session in sessions], pa.list_(pa.string()))
        recommender = self._recommender
        lists = recommender.lists(pa.nulls(len(clicks)), recommender.look_up(clicks), k, exclude_seen)
        return [list(zip(row["neighbors"], row["scores"], strict=True)) for row in lists.to_pylist()]

    def parts(self, type: str | None = None, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """`table`, a file at a time, for tables that do not fit in memory."""
        chosen = _choose("node type", type, self.types, self.version)
        return (read_table(self._folder, file, columns) for kind, file in self._files if kind == chosen)

    @cached_property
    def _recommender(self) -> Recommender:
        """Holds the encoder and all items' vectors."""
        if (algorithm := self._manifest.models[self.model].algorithm) != "srgnn":
            raise InputError(
                f'Model "{self.model}" of version {self.version} is {algorithm}, and only srgnn has next items.\n'
                "Name a session model, or use this one's topk lists or similar."
            )
        record, names = Weights.of(self._folder, self.model), pa.array(STATUS_NAMES)
        parts = (
            (part["id"].combine_chunks(), as_matrix(part["vector"]), indices_in(part["status"], names))
            for part in self.parts(record.item_type)
        )
        return Recommender(network_weights(self._folder, record.arrays), record.settings["max_clicks"], parts)


def _as_session(session: Iterable[Id]) -> list[str]:
    if isinstance(session, str | int):
        raise InputError(f"A session is a list of items, and this one is {session!r}. Write [[1, 2], [3]] for two.")
    return [str(item) for item in session]


def recommender_of(embeddings: Embeddings) -> Recommender:
    """For graphmill's own callers. A `Recommender` is no part of the public API, so `Embeddings` does not show it."""
    return embeddings._recommender
