"""What one ID gets from a version's lists, with the reasons and the catalogue's titles."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from graphmill.config.schema import Config
from graphmill.store.directory import find_entries
from graphmill.store.lists import PublishedLists, all_lists
from graphmill.store.versions import Versions


class Node(NamedTuple):
    id: str
    title: str | None


class Answer(NamedTuple):
    list_name: str
    owner_type: str
    title: str | None  # of the ID itself
    is_default: bool
    entries: list[tuple[Node, float, Node | None]]  # each with its score and its reason


def look_up(config: Config, versions: Versions, version: str, id: str) -> Iterator[Answer]:
    """The lists that the ID has, and the default lists that it would get. `config` gives the lists' types."""
    folder, manifest = versions.folder(version), versions.manifest(version)
    for model, name in all_lists(manifest):
        settings = config.models[model].topk.get(name) if model in config.models else None
        by_node = settings and not config.models[model].lists_next_items(settings)
        owners = find_entries(folder, manifest, settings.from_, [id]) if settings and by_node else None
        parts = None if owners is None else [each.part for each in owners.values()]
        [row] = PublishedLists(folder, manifest, model, name, parts).rows(pa.array([id]))
        if row is None:
            continue
        reasons = row.get("because") or [None] * len(row["neighbors"])
        named = {str(each) for each in (*row["neighbors"], *reasons) if each is not None}
        titles = {
            key: each.title
            for key, each in ((settings and find_entries(folder, manifest, settings.to, named)) or {}).items()
        }
        entries = [
            (_node(each, titles), score, None if reason is None else _node(reason, titles))
            for each, score, reason in zip(row["neighbors"], row["scores"], reasons, strict=True)
        ]
        title = owners[id].title if owners else None
        yield Answer(f"{model}.{name}", settings.from_ if settings else "node", title, "id" not in row, entries)


def _node(id: Any, titles: dict[str, str | None]) -> Node:
    return Node(str(id), titles.get(str(id)))
