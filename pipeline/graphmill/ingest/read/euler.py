"""Euler's JSON graphs, as a table of edges or a table of nodes."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import pyarrow as pa

from graphmill.errors import InputError
from graphmill.ingest.read.by_line import LineTable, parse_json
from graphmill.ingest.read.content import open_content
from graphmill.ingest.read.lines import TextFile
from graphmill.ingest.read.table import Columns, FileTable, Rows, Span

EDGES, NODES = "euler_edges", "euler_nodes"
MAX_DOCUMENT_BYTES = 256 << 20

_NAMES = {EDGES: ("src", "dst", "type", "weight"), NODES: ("id", "type")}
_GRAPH_KEYS = frozenset(("nodes", "edges", *_NAMES[EDGES], *_NAMES[NODES]))
_FEATURE_KEYS = frozenset(("features", "name", "value"))
# A feature's column is its kind and then its slot, or in 2.x its name. These are the kinds as 2.x calls them.
_KINDS = {"dense": "float", "sparse": "uint64", "binary": "binary"}
_FEATURE_COLUMN = re.compile(r"(float|uint64|binary|label|split)_.+")
_DOCUMENT_START = re.compile(r'\s*\{\s*"(nodes|edges)"\s*:\s*\[')
_META = re.compile(r'"(node|edge)_type_num"\s*:')
_BATCH_ROWS = 1 << 16

_Cells = tuple[str | None, ...]
# A row's line or number, its cells unless it is malformed, and what to show of it if it is.
_Entry = tuple[int, _Cells | None, str | None]


@dataclass(frozen=True)
class EulerLines(LineTable):
    """Euler 1.x: one node a line, with its neighbours. Each of its edges has the node's line number."""

    def facts(self) -> dict[str, object]:
        return super().facts() | {"euler": "1.x"}

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]:
        for first, block in self.file.lines(span, lines_before, self.skip_rows):
            entries: list[_Entry] = []
            for number, line in enumerate(block.to_pylist(), first):
                if line.strip():
                    rows = self._rows(parse_json(line), positions)
                    entries += [(number, None, line)] if rows is None else [(number, row, None) for row in rows]
            yield _as_rows(entries, len(positions))

    def _rows(self, node: Any, positions: Sequence[int]) -> list[_Cells] | None:
        if not isinstance(node, dict) or not _is_cell(node.get("node_id")):
            return None
        if self.format == NODES:
            columns = {"id": node["node_id"], "type": node.get("node_type"), **_slots(node)}
            return _node_rows(columns, [self.names[at] for at in positions])
        if not _has_neighbors(node):
            return None
        by_type = node["neighbor"].items()
        rows = [(node["node_id"], dst, kind, weight) for kind, arcs in by_type for dst, weight in arcs.items()]
        if not all(_is_cell(cell) for row in rows for cell in row[1:]):
            return None
        return [tuple(row[at] for at in positions) for row in rows]


@dataclass(frozen=True)
class EulerDocument:
    """Euler 2.x: one object, which is parsed whole. A row's place in its list stands for a line number."""

    file: TextFile
    format: str
    names: tuple[str, ...]

    def spans(self, size: int, split_bytes: int) -> list[Span]:
        return [Span()]

    def count(self, span: Span) -> int:
        return len(self._load())

    def facts(self) -> dict[str, object]:
        return {"format": self.format, "euler": "2.x", **self.file.facts()}

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]:
        names = [self.names[at] for at in positions]
        items = self._load(with_features=not _GRAPH_KEYS.issuperset(names))
        for start in range(0, len(items), _BATCH_ROWS):
            entries: list[_Entry] = []
            for number, item in enumerate(items[start : start + _BATCH_ROWS], start + 1):
                rows = self._rows(item, names)
                entries += [(number, None, json.dumps(item))] if rows is None else [(number, row, None) for row in rows]
            yield _as_rows(entries, len(positions))

    def feature_names(self) -> list[str]:
        return [name for item in self._load(True) if isinstance(item, dict) for name in _named_features(item)]

    def _rows(self, item: Any, names: list[str]) -> list[_Cells] | None:
        if not isinstance(item, dict):
            return None
        if self.format == NODES:
            return _node_rows({"id": item.get("id"), "type": item.get("type"), **_named_features(item)}, names)
        if all(_is_cell(item.get(name, "1" * (name == "weight"))) for name in self.names):
            return [tuple(item.get(name) for name in names)]
        return None

    def _load(self, with_features: bool = False) -> list[Any]:
        url, key = self.file.url, self.format.removeprefix("euler_")
        with open_content(url, self.file.compression) as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
        if len(data) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{url}: an Euler 2.x graph is parsed whole, and this one is over the limit of "
                f"{MAX_DOCUMENT_BYTES >> 20} MiB.\nSplit it into several files, or write its {key} one a line "
                f"and read them as JSON Lines: jq -c '.{key}[]'"
            )
        try:
            text = data.decode(self.file.encoding).lstrip("\ufeff")
            slimmed = partial(_only, _GRAPH_KEYS | _FEATURE_KEYS if with_features else _GRAPH_KEYS)
            document = json.loads(text, parse_int=str, parse_float=str, parse_constant=str, object_hook=slimmed)
        except (RecursionError, ValueError) as error:
            raise InputError(
                f"{url}: is not one whole JSON object ({error}).\nCopy or export the file again, or correct format."
            ) from error
        if not isinstance(items := document.get(key), list):
            raise InputError(f'{url}: has no list "{key}", which an Euler 2.x graph has.\nCorrect path or format.')
        return items


def sniff_euler(file: TextFile, start: bytes, format: str, skip_rows: int, columns: Columns) -> FileTable | None:
    """Return the table if `format` asks for Euler's, or is "auto" and the file is plainly one of Euler's."""
    text = codecs.getincrementaldecoder(file.encoding)("ignore").decode(start).lstrip("\ufeff")
    is_document = _DOCUMENT_START.match(text) is not None
    if format == "auto":
        if not (re.search(r'"type"\s*:', text) if is_document else _starts_with_node(file, text)):
            return None
        format = NODES if "id" in (*columns, *columns.values()) else EDGES
    if is_document:
        document = EulerDocument(file, format, _NAMES[format])
        # Finding the features takes one more parse of the whole file, and a config names those that it reads.
        seen = document.feature_names() if format == NODES and not columns else []
        return EulerDocument(file, format, _names(format, seen, columns))
    if _META.search(text) and len(start) < 1024:
        # meta.json lies beside the graph's parts, and holds no node.
        skip_rows = text.count("\n") + 1
    nodes = map(parse_json, file.head(10)) if format == NODES else ()
    seen = [name for node in nodes if isinstance(node, dict) for name in _slots(node)]
    return EulerLines(file, skip_rows, _names(format, seen, columns), format)


def _names(format: str, seen: Iterable[str], columns: Columns) -> tuple[str, ...]:
    """Any feature can be asked for, since the first nodes, or all of one part's, may lack it."""
    asked = [name for name in columns.values() if format == NODES and _FEATURE_COLUMN.fullmatch(str(name))]
    return tuple(dict.fromkeys([*_NAMES[format], *filter(_is_cell, seen), *map(str, asked)]))


def _slots(node: dict[str, Any]) -> dict[str, Any]:
    groups = {kind: node.get(f"{kind}_feature") for kind in _KINDS.values()}
    return {f"{kind}_{slot}": its[slot] for kind, its in groups.items() if isinstance(its, dict) for slot in its}


def _named_features(node: dict[str, Any]) -> dict[str, Any]:
    features = node.get("features")
    return {
        f"{kind}_{each.get('name')}": each.get("value")
        for each in (features if isinstance(features, list) else ())
        if isinstance(each, dict) and (kind := _KINDS.get(str(each.get("type"))))
    }


def _node_rows(node: dict[str, Any], names: Sequence[str]) -> list[_Cells] | None:
    """One row, or one for each of the node's classes if a label is asked for. None if the node is malformed."""
    if not (_is_cell(node["id"]) and _is_cell(node["type"])):
        return None
    try:
        return list(product(*(_node_cells(node, name) for name in names)))
    except ValueError:
        return None


def _node_cells(node: dict[str, Any], name: str) -> Sequence[str | None]:
    kind, _, slot = name.partition("_")
    if kind == "split":
        return ["train" if node["type"] == slot else "test"]
    if (value := node.get(f"float_{slot}" if kind == "label" else name)) in (None, "", []):
        return [None]
    values = value if isinstance(value, list) else [value]
    if kind == "binary" and isinstance(value, str):
        return [value.encode(errors="backslashreplace").decode()]
    if not all(map(_is_cell, values)):
        raise ValueError(name)
    if kind != "label":
        return [" ".join(values)]
    # As in Euler, one number is a class, and several have a place for each class.
    if len(values) == 1:
        return [str(float(values[0])).removesuffix(".0")]
    return [str(place) for place, each in enumerate(values) if float(each)] or [None]


def _starts_with_node(file: TextFile, text: str) -> bool:
    if not text.lstrip().startswith("{"):
        return False
    node = parse_json(next((line for line in file.head(10) if line.strip()), ""))
    return isinstance(node, dict) and "node_id" in node and _has_neighbors(node)


def _has_neighbors(node: dict[str, Any]) -> bool:
    by_type = node.get("neighbor")
    return isinstance(by_type, dict) and all(isinstance(arcs, dict) for arcs in by_type.values())


def _is_cell(value: Any) -> bool:
    """Numbers are parsed as text. A lone surrogate, which Arrow cannot hold, is not printable."""
    return isinstance(value, str) and value != "" and value.isprintable()


def _only(keys: frozenset[str], item: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in item.items() if key in keys}


def _as_rows(entries: Sequence[_Entry], width: int) -> Rows:
    return Rows(
        line=pa.array([number for number, _, _ in entries], pa.int64()),
        cells=[pa.array([row and row[at] for _, row, _ in entries], pa.string()) for at in range(width)],
        problem=pa.array(["bad_json" if row is None else None for _, row, _ in entries], pa.string()),
        text=pa.array([text for _, _, text in entries], pa.string()),
    )
