"""What a catalogue's columns are, from their names and their cells."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import Relation
from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read import list_files, plan_splits, read_split
from graphmill.ingest.read.cells import NUMBER
from graphmill.ingest.read.files import open_table
from graphmill.ingest.read.ids import plan_listed
from graphmill.ingest.read.table import numbered
from graphmill.ingest.read.values import is_list
from graphmill.store.parts import indices_in

_MAX_COLUMNS, _MAX_CATEGORY_NUMBERS = 100, 12
_ROW_NUMBERS = ("row", "index", "_index_level_0_")
_TITLES = ("title", "name", "description")  # the best first
# Stock says nothing about taste, and would train the model again whenever it changes.
_CHANGING = re.compile(r"(^|_)(in_?stock|stock|available|availability|inventory|active|updated|modified)(_|$)")
_CODES = re.compile(r"(^|_)(id|code|no|number|ean|gtin|upc|isbn)$")
_NOT_CONTENT = r"^(https?://|www\.|/\S+$|\S+\.(jpe?g|png|webp|gif)$|\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"


class _Column(NamedTuple):
    key: str | int  # for a config
    word: str  # its name, as lower_case
    cells: pa.Array  # those that are not empty


def describe_catalog(url: str, log: Mapping[str, Any]) -> dict[str, Any]:
    """The config's `nodes`, and its `features` if any column describes the items."""
    columns, ids = _read(url), _some_items(Relation.model_validate(log))
    id_column = _find_id(url, columns, ids, str(log["dst"]))
    kinds = {each.key: kind for each in columns if each is not id_column and (kind := _kind_of(each))}
    by_kind = {kind: [key for key in kinds if kinds[key] == kind] for kind in dict.fromkeys(kinds.values())}
    table = {"path": url, "id": id_column.key}
    nodes = table | ({"bags": list(by_kind["bags"])} if "bags" in by_kind else {})
    if title := _find_title(
        [each for each in columns if each is not id_column and kinds.get(each.key) != "bags"], kinds
    ):
        nodes["title"] = str(title.key)
    return {"nodes": {"item": nodes}} | ({"features": {"item": table | by_kind}} if by_kind else {})


def _read(url: str) -> list[_Column]:
    if not (files := list_files(url)):
        raise InputError(f"The catalogue is {url}, where there is no file. Check the path.")
    names = open_table(files[0], FileOptions(), {}).names
    keys: list[str | int] = list(range(len(names)) if names == numbered(len(names)) else filter(None, names))
    roles = {f"bags.{place}": key for place, key in enumerate(keys[:_MAX_COLUMNS])}  # which may have any type
    batches = [batch for split in plan_listed(files, FileOptions(), roles) for batch in read_split(split)]
    if not batches:
        raise InputError(f"The catalogue {url} has no rows. Give one with a row for each item, or none.")
    rows = pa.concat_batches(batches)
    rows = rows.filter(rows["problem"].is_null())  # the run says what is wrong with the others
    words = (re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key))).lower() for key in roles.values())
    return [_Column(key, word, rows[role].drop_null()) for (role, key), word in zip(roles.items(), words, strict=True)]


def _some_items(log: Relation) -> pa.Array:
    """Those of the log's first rows. The run says so if it has none."""
    for file in list_files(log.path[0]):
        for split in plan_splits(file, log, log.columns).splits:
            for batch in read_split(split):
                return batch["dst"].drop_null().unique()
    return pa.array([], pa.string())


def _find_id(url: str, columns: list[_Column], ids: pa.Array, name_in_log: str) -> _Column:
    """The column that has most of the log's items, each once. Row numbers may too, and then the name decides."""

    def fitness(column: _Column) -> float:
        if pa.types.is_nested(column.cells.type):
            return 0
        is_named = _CODES.search(column.word) or re.search("item|sku|product|article|asin", column.word)
        coverage = float((indices_in(ids, column.cells) >= 0).mean()) if len(ids) else 1
        distinctness = len(column.cells.unique()) / max(len(column.cells), 1)
        return (
            coverage
            * distinctness
            * (2 if str(column.key).casefold() == name_in_log.casefold() else 1.2 if is_named else 1)
        )

    best = max(columns, key=fitness)
    if not fitness(best):
        shown, names = ", ".join(map(repr, ids[:3].to_pylist())), ", ".join(str(each.key) for each in columns)
        raise InputError(
            f"No column of the catalogue {url} has the log's items, such as {shown}.\n"
            f"Its columns are: {names}. Spell the IDs alike in both."
        )
    return best


def _kind_of(column: _Column) -> str | None:
    """The key of `features` for it, or None if it says nothing of what an item is like."""
    cells = column.cells
    if pa.types.is_nested(cells.type):
        values = getattr(cells.type, "value_type", cells.type)
        return None if pa.types.is_nested(values) else "dense" if pa.types.is_floating(values) else "bags"
    num_distinct, is_changing = len(cells.unique()), _CHANGING.search(column.word)
    if num_distinct < 2 or is_changing or _share(cells, _NOT_CONTENT) > 0.5:
        return None
    repeats = num_distinct <= len(cells) / 2
    if _CODES.search(column.word) or column.word in _ROW_NUMBERS:
        return "slots" if repeats else None
    if _share(cells, f"{NUMBER}|(?i)^nan$") == 1:
        return "slots" if repeats and num_distinct <= _MAX_CATEGORY_NUMBERS else "dense"
    if _share(cells, r"\S\|\S") > 0.05 or np.mean([is_list(cell) for cell in cells[:1000].to_pylist()]) > 0.5:
        return "bags"
    if repeats and _share(cells, r"(\S+\s+){5}") < 0.5:
        return "slots"
    return "text" if _share(cells, rf"\pL\S*\s+\S|{_UNSPACED}") > 0.3 or _is_title(column) else None


def _share(cells: pa.Array, pattern: str) -> float:
    return float(pc.mean(pc.match_substring_regex(cells, pattern).cast(pa.int8())).as_py() or 0)


def _is_title(column: _Column) -> bool:
    return column.word.endswith(_TITLES)


def _find_title(columns: list[_Column], kinds: Mapping[str | int, str]) -> _Column | None:
    """By its name, or else the shortest text. A brand's name repeats, and so is no text."""
    texts = [each for each in columns if kinds.get(each.key) == "text"]
    for word in _TITLES:
        for each in (
            *(each for each in columns if each.word == word),
            *(each for each in texts if each.word.endswith(word)),
        ):
            if not pa.types.is_nested(each.cells.type):
                return each
    return min(texts, key=lambda each: pc.mean(pc.utf8_length(each.cells)).as_py(), default=None)
