"""Euler's JSON graphs, as a table of edges or a table of nodes."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from graphmill.errors import InputError
from graphmill.ingest.read.by_line import LineTable, parse_json
from graphmill.ingest.read.content import open_content
from graphmill.ingest.read.lines import TextFile
from graphmill.ingest.read.table import Columns, Rows, Span, Table

EDGES, NODES = "euler_edges", "euler_nodes"
MAX_DOCUMENT_BYTES = 256 << 20

_NAMES = {EDGES: ("src", "dst", "type", "weight"), NODES: ("id", "type")}
_KEPT_KEYS = frozenset(("nodes", "edges", *_NAMES[EDGES], *_NAMES[NODES]))
_DOCUMENT_START = re.compile(r'\s*\{\s*"(nodes|edges)"\s*:\s*\[')
_META = re.compile(r'"(node|edge)_type_num"\s*:')
_BATCH_ROWS = 1 << 16

# A row's line or number, its cells unless it is malformed, and what to show of it if it is.
_Entry = tuple[int, tuple[str | None, ...] | None, str | None]


@dataclass(frozen=True)
class EulerLines(LineTable):
    """Euler 1.x: one node a line, with its neighbours. Each of its edges has the node's line number."""

    format: str = EDGES

    def facts(self) -> dict[str, object]:
        return super().facts() | {"format": self.format, "euler": "1.x"}

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]:
        for first, block in self.file.lines(span, lines_before, self.skip_rows):
            entries: list[_Entry] = []
            for number, line in enumerate(block.to_pylist(), first):
                if line.strip():
                    rows = self._rows(parse_json(line))
                    entries += [(number, None, line)] if rows is None else [(number, row, None) for row in rows]
            yield _as_rows(entries, positions)

    def _rows(self, node: Any) -> list[tuple[str | None, ...]] | None:
        if not isinstance(node, dict) or not _is_cell(node.get("node_id")):
            return None
        rows: list[tuple[str | None, ...]]
        if self.format == NODES:
            rows = [(node["node_id"], node.get("node_type"))]
        elif _has_neighbors(node):
            by_type = node["neighbor"].items()
            rows = [(node["node_id"], dst, kind, weight) for kind, arcs in by_type for dst, weight in arcs.items()]
        else:
            return None
        return rows if all(_is_cell(cell) for row in rows for cell in row[1:]) else None


@dataclass(frozen=True)
class EulerDocument:
    """Euler 2.x: one object, which is parsed whole. A row's place in its list stands for a line number."""

    file: TextFile
    format: str

    @property
    def names(self) -> tuple[str, ...]:
        return _NAMES[self.format]

    def spans(self, size: int, split_bytes: int) -> list[Span]:
        return [Span()]

    def count(self, span: Span) -> int:
        return len(self._load())

    def facts(self) -> dict[str, object]:
        file = self.file
        return {"format": self.format, "euler": "2.x", "compression": file.compression, "encoding": file.encoding}

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]:
        items = self._load()
        for start in range(0, len(items), _BATCH_ROWS):
            batch = enumerate(items[start : start + _BATCH_ROWS], start + 1)
            yield _as_rows([self._entry(number, item) for number, item in batch], positions)

    def _entry(self, number: int, item: Any) -> _Entry:
        if isinstance(item, dict) and all(_is_cell(item.get(name, "1" * (name == "weight"))) for name in self.names):
            return number, tuple(item.get(name) for name in self.names), None
        return number, None, json.dumps(item)

    def _load(self) -> list[Any]:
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
            document = json.loads(text, parse_int=str, parse_float=str, object_hook=_without_features)
        except (RecursionError, ValueError) as error:
            raise InputError(
                f"{url}: is not one whole JSON object ({error}).\nCopy or export the file again, or correct format."
            ) from error
        if not isinstance(items := document.get(key), list):
            raise InputError(f'{url}: has no list "{key}", which an Euler 2.x graph has.\nCorrect path or format.')
        return items


def sniff_euler(
    file: TextFile, start: bytes, format: str, skip_rows: int, columns: Columns
) -> tuple[Table, list[str]] | None:
    """Return the table if `format` asks for Euler's, or is "auto" and the file is plainly one of Euler's."""
    text = codecs.getincrementaldecoder(file.encoding)("ignore").decode(start).lstrip("\ufeff")
    is_document = _DOCUMENT_START.match(text) is not None
    notes = []
    if format == "auto":
        if not (re.search(r'"type"\s*:', text) if is_document else _starts_with_node(file, text)):
            return None
        format = NODES if "id" in (*columns, *columns.values()) else EDGES
        if format == EDGES and "weight" not in columns:
            notes.append(
                "This is an Euler graph, read as its edges. Set weight: weight and directed: true to read them as "
                f"Euler does, or format: {NODES} for its nodes."
            )
    if is_document:
        return EulerDocument(file, format), notes
    if _META.search(text) and len(start) < 1024:
        # meta.json lies beside the graph's parts, and holds no node.
        skip_rows = text.count("\n") + 1
    return EulerLines(file, skip_rows, _NAMES[format], format), notes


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


def _without_features(item: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in item.items() if key in _KEPT_KEYS}


def _as_rows(entries: Sequence[_Entry], positions: Sequence[int]) -> Rows:
    return Rows(
        line=pa.array([number for number, _, _ in entries], pa.int64()),
        cells=[pa.array([row and row[at] for _, row, _ in entries], pa.string()) for at in positions],
        problem=pa.array([None if row else "bad_json" for _, row, _ in entries], pa.string()),
        text=pa.array([text for _, _, text in entries], pa.string()),
    )
