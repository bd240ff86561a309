"""A published model's lists at request time: which one a request means, and its answers by ID."""

import threading
from collections.abc import Sequence
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import yaml

from graphmill.config.sessions import SESSION
from graphmill.config.topk import TopK
from graphmill.dataset.clicks import Clicks
from graphmill.errors import InputError, suggest
from graphmill.ranking.edge_types import scorer_of_list
from graphmill.ranking.requests.node_table import NodeTable
from graphmill.ranking.requests.server import ListServer
from graphmill.ranking.scorers import Scorer, VectorScorer
from graphmill.ranking.stored import VersionModel
from graphmill.ranking.topk import TopKResult
from graphmill.runtime.arrays import Array
from graphmill.store.list_rules import BY_OWNER, ListRules
from graphmill.store.lists import PublishedLists
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.mapped import open_weights, ranged_array
from graphmill.store.records import read_file

Entries = list[tuple[Any, float]]

_DEFAULT_K = 20


class Choice(NamedTuple):
    """How a request is answered."""

    owners: str  # their type
    targets: str
    name: str | None = None  # the list whose rules are kept
    by_cosine: bool = False  # and not by the list's metric
    edge_type: str | None = None  # the list's, with or without its rules


class RequestLists:
    def __init__(
        self,
        folder: Location,
        manifest: VersionManifest,
        name: str,
        model: VersionModel,
        published: dict[str, PublishedLists],
    ) -> None:
        self._folder, self._manifest, self._name, self._model, self._published = (
            folder,
            manifest,
            name,
            model,
            published,
        )
        self._files = {file.path: file for file in manifest.files}
        self._title = f'Model "{name}" of version {manifest.version}'
        self._loading = threading.RLock()  # so that threads do not each load a copy
        self._tables, self._servers = cache(partial(NodeTable, model)), cache(self._open)
        self._rules = cache(self._read_rules)

    def for_histories(self, name: str | None, rules: bool, has_users: bool = False) -> Choice:
        """Next items, or else a list from one type to another, or else one of similar nodes."""
        items, types = self._model.item_type, self._model.types
        lists = {key: each for key, each in self._lists.items() if not each.max_lists} or self._lists
        fitting = sorted(
            (key for key in lists if lists[key].from_ != lists[key].to), key=lambda key: lists[key].from_ == SESSION
        )
        if items and not has_users:  # a history is then a session
            fitting = [key for key in fitting if lists[key].from_ == SESSION] or fitting
        if items and not name and not any(map(self._rules, fitting)):  # as in an earlier release, which stored none
            return Choice(SESSION, items)
        if not (name or lists) and len(types) == 1:
            return Choice(types[0], types[0])
        return self._choose(name, fitting or list(lists), rules)

    def for_similar(self, type: str, name: str | None, rules: bool) -> Choice | None:
        """None where no list of the type has a rule to keep."""
        fitting = [key for key, each in self._lists.items() if each.from_ == each.to == type]
        if name and name in self._lists and name not in fitting:
            raise InputError(f'The list "{name}" does not lead from {type} to {type}. {suggest(name, fitting)}')
        fitting = [key for key in fitting if name or self._lists[key].edge_type is None]
        if not (name or (rules and any(self._lists[each].rules and self._rules(each) for each in fitting))):
            return None
        return self._choose(name, fitting, rules)._replace(
            by_cosine=not (name and rules) and bool(self._model.published.dim)
        )

    def type_of(self, name: str) -> str | None:
        return self._lists[name].from_ if name in self._lists else None

    def table(self, type: str) -> NodeTable:
        with self._loading:
            return self._tables(type)

    def server(self, choice: Choice) -> ListServer:
        with self._loading:
            return self._servers(choice)

    def usual_k(self, choice: Choice, is_named: bool) -> int:
        """A session model's is the same for all its lists, unless one is named."""
        return self._lists[choice.name].k if choice.name and (is_named or not self._model.item_type) else _DEFAULT_K

    def clicks(self, choice: Choice, histories: pa.Array) -> Clicks:
        """From lists of IDs, with -1 for one that the version lacks."""
        offsets = histories.offsets.to_numpy().astype(np.int64)
        return Clicks(self.table(choice.targets).find(histories.flatten()), offsets - offsets[0])

    def recommend(
        self, choice: Choice, users: Sequence[str | None], histories: pa.Array, k: int, exclude_seen: bool
    ) -> list[Entries]:
        server, clicks, owners = self.server(choice), self.clicks(choice, histories), self.owners(choice, users)
        clicks = clicks.only(clicks.items >= 0)
        unchanged = {
            place: user
            for place, user in enumerate(users)
            if user is not None and clicks.offsets[place] == clicks.offsets[place + 1]
        }
        lists = self._as_published(choice, unchanged, k) if unchanged else {}
        if len(places := np.array([place for place in range(len(users)) if place not in lists], np.int64)):
            made = server.lists(owners[places], clicks.at(places), k, exclude_seen)
            lists |= zip(places.tolist(), self._entries(server, made), strict=True)
        return [lists[place] for place in range(len(users))]

    def _as_published(self, choice: Choice, users: dict[int, str], k: int) -> dict[int, Entries]:
        """By place, the users' own lists where the version could not make those again."""
        if not (choice.name and (rules := self._rules(choice.name))):
            return {}
        settings, by_session = self._lists[choice.name], self.server(choice).by_session
        has_other_scores = self._model.relation or (choice.by_cosine and settings.metric != "cosine")
        is_limited = by_session or settings.max_lists  # so that no longer list is to be had
        if (
            settings.from_ == SESSION
            or has_other_scores
            or (rules.is_exact and not by_session)
            or (k > settings.k and not is_limited)
        ):
            return {}
        rows = zip(users, self._published[choice.name].rows(pa.array(users.values())), strict=True)
        return {
            place: list(zip(row["neighbors"], row["scores"], strict=True))[:k]
            for place, row in rows
            if row and "id" in row
        }

    def rank(self, choice: Choice, user: str | None, page: Sequence[Any], history: pa.Array) -> Entries:
        server, clicks = self.server(choice), self.clicks(choice, history)
        if server.by_session and not len(clicks.items):
            raise InputError(f"{self._title} ranks for a session, and keeps none. Give its clicks as history.")
        by_text = {str(each): each for each in page}
        items = server.targets.find(list(by_text))
        is_known = server.can_list(items)
        [entries] = self._entries(server, server.order(self.owners(choice, [user])[0], clicks, items[is_known]))
        unknown = [each for each, known in zip(by_text.values(), is_known, strict=True) if not known]
        lowest = entries[-1][1] if entries else 0.0
        return entries + [(each, lowest) for each in unknown if server.admits_unknown]

    def _entries(self, server: ListServer, lists: TopKResult) -> list[Entries]:
        pairs = zip(
            server.targets.ids.take(lists.indices[lists.filled]).to_pylist(),
            lists.scores[lists.filled].tolist(),
            strict=True,
        )
        return [list(islice(pairs, size)) for size in lists.filled.sum(1).tolist()]

    def owners(self, choice: Choice, users: Sequence[str | None]) -> Array:
        """For next items, they are nodes only if they have dislikes."""
        kind: str | None = choice.owners
        if self._model.item_type and choice.owners != choice.targets:
            kind = rules.owner_type if choice.name and (rules := self._rules(choice.name)) else None
        owners, places = np.full(len(users), -1), [place for place, user in enumerate(users) if user is not None]
        if kind and places:
            owners[places] = self.table(kind).find([str(users[place]) for place in places])
        return owners

    def _choose(self, name: str | None, fitting: list[str], rules: bool) -> Choice:
        lists = self._lists
        if name and name not in lists:
            raise InputError(f'{self._title} has no list "{name}". {suggest(name, lists)}')
        if not (name or fitting):
            raise InputError(
                f"{self._title} has no list, and so it is not clear which types are meant. Add one to topk."
            )

        def meaning(settings: TopK) -> object:
            owners = not self._model.item_type and settings.from_
            return owners, settings.to, settings.edge_type, rules and settings.rules

        if not name and any(meaning(lists[each]) != meaning(lists[fitting[0]]) for each in fitting):
            raise InputError(
                f"{self._title} has several lists that fit, with different rules. Name one of: {', '.join(fitting)}."
            )
        name = name or fitting[0]
        if rules and not self._rules(name):
            raise InputError(
                f"{self._title} is from an earlier release, which did not store the rules of its lists.\n"
                "Publish a new version, or go without the rules."
            )
        return Choice(lists[name].from_, lists[name].to, name if rules else None, edge_type=lists[name].edge_type)

    @cached_property
    def _lists(self) -> dict[str, TopK]:
        settings = yaml.safe_load(read_file(self._folder, self._files[f"configs/{self._name}.yaml"]))
        return {name: TopK.model_validate(each) for name, each in settings["topk"].items()}

    def _read_rules(self, name: str) -> ListRules | None:
        """A version of an earlier release has none."""
        file = self._files.get(ListRules.path(self._name, name))
        return ListRules.model_validate_json(read_file(self._folder, file)) if file else None

    def _open(self, choice: Choice) -> ListServer:
        model, settings, arrays = self._model, TopK.model_validate({"from": choice.owners, "to": choice.targets}), {}
        if choice.name and (rules := self._rules(choice.name)):
            settings, arrays = (
                self._lists[choice.name],
                open_weights(self._folder, rules.arrays, BY_OWNER, ranged_array),
            )
        scorer: Scorer
        if choice.by_cosine:
            scorer = VectorScorer("cosine")
        elif choice.name and settings.metric != model.metric:
            scorer = VersionModel(self._folder, self._manifest, self._name, metric=settings.metric).scorer
        else:
            scorer = model.scorer
        scorer = scorer_of_list(scorer, settings.model_copy(update={"edge_type": choice.edge_type}))
        return ListServer(model, scorer, settings, arrays, self.table)
