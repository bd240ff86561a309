"""What one ID gets from a version's lists, with the reasons and the catalogue's titles."""

from typing import Any, NamedTuple

import pyarrow as pa

from graphmill.config.schema import Config
from graphmill.store.directory import find_entries, search_titles, types_in_directory
from graphmill.store.lists import PublishedLists, all_lists
from graphmill.store.versions import Versions

MOST_MATCHES = 20


class Node(NamedTuple):
    type: str
    id: str
    title: str | None


class Entry(NamedTuple):
    node: Node
    score: float
    reason: Node | None
    rule: str | None  # that has pinned, boosted or buried it


class Answer(NamedTuple):
    """What one list has for an ID: its own entries, the default ones, or none."""

    list_name: str
    owner_type: str
    is_own: bool
    entries: list[Entry]


class Found(NamedTuple):
    nodes: list[Node]  # that have the ID. Two types may share it
    answers: list[Answer]  # for their types or, if there is no such node, for every type asked about
    matches: list[Node]  # by title, if there is no such node


class LookUp:
    """`config` gives the types of the version's lists."""

    def __init__(self, config: Config, versions: Versions, version: str) -> None:
        self._models, self._folder, self._manifest = config.models, versions.folder(version), versions.manifest(version)
        self._lists = all_lists(self._manifest)
        self.types = sorted({*types_in_directory(self._manifest), *(self._ends(*each)[0] for each in self._lists)})

    def find(self, text: str, kind: str = "") -> Found:
        """`text` is an ID, also with the spaces that it was pasted with, or else a title or some words of one."""
        kinds = [kind] if kind in self.types else self.types
        for id in dict.fromkeys([text, text.strip()]):
            if (found := self._by_id(id, kinds)).nodes:
                return found
        matches = [
            Node(each, id, title)
            for each in kinds
            for id, title in search_titles(self._folder, self._manifest, each, text, MOST_MATCHES + 1).items()
        ]
        exact = [each for each in matches if str(each.title).casefold().split() == text.casefold().split()]
        return self._by_id(exact[0].id, [exact[0].type]) if len(exact) == 1 else found._replace(matches=matches)

    def _by_id(self, id: str, kinds: list[str]) -> Found:
        answers = [self._answer(model, name, id) for model, name in self._lists if self._ends(model, name)[0] in kinds]
        owners, nodes = {each.owner_type for each in answers if each.is_own}, []
        for kind in kinds:
            if (titles := self._titles(kind, {id})) or kind in owners:
                nodes.append(Node(kind, id, titles.get(id)))
        known = {each.type for each in nodes} or set(kinds)
        return Found(nodes, [each for each in answers if each.owner_type in known], [])

    def _ends(self, model: str, name: str) -> tuple[str, str]:
        settings = self._models[model].topk.get(name) if model in self._models else None
        return (settings.from_, settings.to) if settings else ("node", "node")

    def _answer(self, model: str, name: str, id: str) -> Answer:
        owner_type, entry_type = self._ends(model, name)
        lists = PublishedLists(self._folder, self._manifest, model, name, self._parts_with(model, name, id))
        [row] = lists.rows(pa.array([id]))
        label = f"{model}.{name}{' (a shadow)' if self._manifest.models[model].shadow else ''}"
        if row is None:
            return Answer(label, owner_type, False, [])
        reasons, rules = (row.get(column) or [None] * len(row["neighbors"]) for column in ("because", "rule"))
        titles = self._titles(entry_type, {str(each) for each in (*row["neighbors"], *reasons) if each is not None})

        def node(each: Any) -> Node:
            return Node(entry_type, str(each), titles.get(str(each)))

        entries = [
            Entry(node(each), score, None if reason is None else node(reason), rule)
            for each, score, reason, rule in zip(row["neighbors"], row["scores"], reasons, rules, strict=True)
        ]
        return Answer(label, owner_type, "id" in row, entries)

    def _parts_with(self, model: str, name: str, id: str) -> list[int] | None:
        """None if any part may have the ID's list."""
        settings = self._models[model].topk.get(name) if model in self._models else None
        if not settings or self._models[model].lists_next_items(settings):
            return None
        owners = find_entries(self._folder, self._manifest, settings.from_, [id])
        return None if owners is None else [each.part for each in owners.values()]

    def _titles(self, kind: str, ids: set[str]) -> dict[str, str | None]:
        """Of the IDs that the version has."""
        return {id: each.title for id, each in (find_entries(self._folder, self._manifest, kind, ids) or {}).items()}
