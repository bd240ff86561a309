"""Published lists and embeddings, for consumers. Needs no Spark, Airflow or torch."""

import logging
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.errors import InputError, suggest
from graphmill.ranking.requests.lists import RequestLists
from graphmill.ranking.scorers import Nodes, VectorScorer
from graphmill.ranking.stored import VersionModel
from graphmill.ranking.topk import Queries, search_exactly
from graphmill.store.lists import PublishedLists, list_names
from graphmill.store.location import Location
from graphmill.store.log import IncompleteLogError
from graphmill.store.manifest import VersionManifest
from graphmill.store.parts import as_matrix
from graphmill.store.versions import Versions

log = logging.getLogger(__name__)

Id = int | str


def load(url: str | os.PathLike[str], model: str | None = None, *, relation: str | None = None) -> "Embeddings":
    """Open a model of the live version under `<workdir>/<name>`, or of the version whose folder `url` is.

    `model` may be left out where the version has only one beside its shadows. `relation` picks a GATNE model's
    vectors for one.
    """
    folder = Location(os.path.expanduser(url))
    if not (manifest := VersionManifest.find(folder / "manifest.json")):
        versions = Versions(folder)
        live = _live(versions)
        folder, manifest = versions.folder(live), versions.manifest(live)
    return Embeddings(folder, manifest, _choose_model(manifest, model), relation)


def _choose_model(manifest: VersionManifest, wanted: str | None) -> str:
    if wanted in manifest.failed_shadows:
        raise InputError(
            f'Version {manifest.version} goes without the shadow model "{wanted}": {manifest.failed_shadows[wanted]}.\n'
            f"Its models are: {', '.join(manifest.models)}."
        )
    known = [name for name, model in manifest.models.items() if wanted or not model.shadow]
    return _choose("model", wanted, known, manifest.version)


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
    if wanted is None and not known:
        raise InputError(f"Version {version} has no {what} for this model. Add one to the config, and run it.")
    if wanted is None:
        raise InputError(f"Version {version} has more than one {what}. Name one of: {', '.join(known)}.")
    raise InputError(f'Version {version} has no {what} "{wanted}". {suggest(wanted, known)}')


class Embeddings:
    """One model of one version, from `load`. It stays on that version, and checks every file that it reads.

    `type` may be left out of each method where the graph has only one node type.
    A model without vectors has `dim` 0, and its tables have no `vector` column. Threads may share one.
    """

    def __init__(self, folder: Location, manifest: VersionManifest, model: str, relation: str | None = None) -> None:
        self.version, self.model, self.dim = manifest.version, model, manifest.models[model].dim
        if relation is not None:
            known = {file.path.split("/")[2] for file in manifest.files if file.path.startswith(f"{model}/relations/")}
            _choose("vectors for the relation", relation, sorted(known), self.version)
        self._stored = VersionModel(folder, manifest, model, relation)
        self.types = self._stored.types
        self._lists = {name: PublishedLists(folder, manifest, model, name) for name in list_names(manifest, model)}
        self._requests = RequestLists(folder, manifest, model, self._stored, self._lists)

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
        if not self.dim:
            raise InputError(f"{self._title}, which has no vectors.\nUse its topk lists, or similar.")
        if ids is None:
            return np.concatenate([as_matrix(part["vector"]) for part in self.parts(type, ["vector"])])
        return self._look_up(type, [str(each) for each in ids]).vectors

    def similar(
        self, id: Id, type: str | None = None, k: int = 10, *, name: str | None = None, rules: bool = True
    ) -> list[tuple[Id, float]]:
        """The `k` nodes of the same type with the highest cosine, best first. Carried and cold nodes are left out.

        A model without vectors ranks them by its own scores. It keeps the rules of the type's list of similar nodes,
        unless `rules` is false. `name` chooses among several, and then that list's `metric` is kept too.
        """
        if k < 0:
            raise InputError(f"k is {k}. Ask for a number of neighbours that is not negative.")
        type = _choose("node type", type or (name and self._requests.type_of(name)), self.types, self.version)
        if choice := self._requests.for_similar(type, name, rules):
            if self._requests.table(type).find([str(id)])[0] < 0:
                raise KeyError(str(id))
            return self._requests.recommend(choice, [str(id)], _as_histories([[]]), k, False)[0][:k]
        query, scorer = self._look_up(type, [str(id)]), VectorScorer("cosine") if self.dim else self._stored.scorer
        best: list[tuple[Any, float]] = []
        for ids, part in self._stored.parts(query.type) if k and query.known.all() else ():
            found = search_exactly(scorer, Queries(query, query.indices), [part[part.listable]], min(k, len(part)))
            places = np.searchsorted(part.indices, found.indices[found.filled])
            best += zip(ids.take(places).to_pylist(), found.scores[found.filled].tolist(), strict=True)
            best = sorted(best, key=lambda pair: -pair[1])[:k]
        return best

    def get_list(self, id: Id, name: str | None = None) -> list[tuple[Id, float]]:
        """A node's published list, best first. `name` may be left out where the model has only one list.

        An ID without a list gets the default list, or raises KeyError if the list has no `fallback`.
        """
        [row] = self._lists[_choose("list", name, list(self._lists), self.version)].rows(pa.array([str(id)]))
        if row is None:
            raise KeyError(id)
        return list(zip(row["neighbors"], row["scores"], strict=True))

    def recommend(
        self,
        sessions: Iterable[Iterable[Id]],
        k: int | None = None,
        exclude_seen: bool = False,
        *,
        users: Iterable[Id | None] | None = None,
        name: str | None = None,
        rules: bool = True,
    ) -> list[list[tuple[Id, float]]]:
        """A list for each history in `sessions`, such as a cart. Items come oldest first, and unknown ones are skipped.

        With `users`, each history follows what the version knows of that user, and an empty one gives their published
        list. It keeps the rules of the list `name`, which may be left out where one list fits, unless `rules` is false.
        `k` is that list's by default, or 20 with no list and for a session model's unnamed one.
        """
        if k is not None and k < 1:
            raise InputError(f"k is {k}. Ask for at least one item.")
        choice, histories = self._requests.for_histories(name, rules, users is not None), _as_histories(sessions)
        if isinstance(users, str | int):
            raise InputError(f"users is a list with an ID for each history, and this is {users!r}. Write [{users!r}].")
        owners = [None] * len(histories) if users is None else [None if each is None else str(each) for each in users]
        if len(owners) != len(histories):
            raise InputError(
                f"There are {len(owners)} users and {len(histories)} histories. Give a user or None for each."
            )
        return self._requests.recommend(
            choice, owners, histories, k or self._requests.usual_k(choice, bool(name)), exclude_seen
        )

    def rank(
        self,
        user: Id | None,
        items: Iterable[Id],
        *,
        history: Iterable[Id] = (),
        name: str | None = None,
        rules: bool = True,
    ) -> list[tuple[Id, float]]:
        """The items of a page in the best order for a user, without those that the list's rules forbid.

        `history`, `name` and `rules` are as in `recommend`. What the model cannot score comes last. An item that the
        version does not know is left out only under `where`, `same` or `only`.
        """
        choice = self._requests.for_histories(name, rules, user is not None)
        return self._requests.rank(
            choice, None if user is None else str(user), _as_list(items), _as_histories([history])
        )

    def parts(self, type: str | None = None, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """`table`, a file at a time, for tables that do not fit in memory."""
        return self._stored.tables(_choose("node type", type, self.types, self.version), columns)

    def _look_up(self, type: str | None, ids: list[str]) -> Nodes:
        found = self._stored.look_up(_choose("node type", type, self.types, self.version), pa.array(ids, pa.string()))
        if (missing := found.indices < 0).any():
            raise KeyError(ids[missing.argmax()])
        return found

    @property
    def _title(self) -> str:
        return f'Model "{self.model}" of version {self.version} is {self._stored.published.algorithm}'


def _as_list(items: Iterable[Id]) -> list[Id]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise InputError(
            f"A history or a page is a list of items, and this one is {items!r}. Write [[1, 2], [3]] for two histories."
        )
    return list(items)


def _as_histories(histories: Iterable[Iterable[Id]]) -> pa.Array:
    return pa.array([list(map(str, _as_list(each))) for each in histories], pa.list_(pa.string()))


def requests_of(embeddings: Embeddings) -> RequestLists:
    """For graphmill's own commands. It is no part of the public API, so `Embeddings` does not show it."""
    return embeddings._requests
