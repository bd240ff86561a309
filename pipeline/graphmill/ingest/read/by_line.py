"""The formats in which each line stands alone: JSON Lines, and lines taken whole."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.errors import InputError
from graphmill.ingest.read.lines import TextFile
from graphmill.ingest.read.table import Columns, Rows, Span, limit_columns, numbered, shorten

# Numbers stay as they were written, so that no ID passes through a float.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_JSON_START = re.compile(r'\s*(\{\s*("[^"]*"\s*:|$)|\[\s*([\[{]|$))')
_MAX_KEY_DEPTH = 8
_INNER_KEYS_LISTED = 200  # unless asked for, since an inner object may be a map with keys without end
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class LineTable:
    """One column, which holds the whole line."""

    file: TextFile
    skip_rows: int
    names: tuple[str, ...] = ("0",)
    format: str = "lines"

    def spans(self, size: int, split_bytes: int) -> list[Span]:
        return self.file.spans(size, split_bytes, self.skip_rows)

    def count(self, span: Span) -> int:
        return self.file.count(span)

    def facts(self) -> dict[str, object]:
        return {"format": self.format, **self.file.facts(), "skip_rows": self.skip_rows}

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]:
        for first, block in self.file.lines(span, lines_before, self.skip_rows):
            lines = pc.utf8_trim_whitespace(block)
            kept = np.flatnonzero(pc.binary_length(lines).to_numpy())
            lines = lines.take(kept)
            cells, problem = self._cells(lines, positions)
            yield Rows(pa.array(kept + first), cells, problem, lines)

    def _cells(self, lines: pa.Array, positions: Sequence[int]) -> tuple[list[pa.Array], pa.Array]:
        return [lines] * len(positions), pa.nulls(len(lines), pa.string())


@dataclass(frozen=True)
class JsonTable(LineTable):
    """One object a line, or one array."""

    format: str = "jsonl"
    keyed: bool = True
    nested: frozenset[int] = frozenset()  # columns that hold lists or objects in the head

    def _cells(self, lines: pa.Array, positions: Sequence[int]) -> tuple[list[pa.Array], pa.Array]:
        rows: list[dict[str, Any]] = []
        problems: list[str | None] = [None] * len(lines)
        for index, line in enumerate(lines.to_pylist()):
            value = parse_json(line)
            if not isinstance(value, dict if self.keyed else list):
                problems[index], value = "bad_json", {}
            elif isinstance(value, list):
                if len(value) != len(self.names):
                    problems[index] = "wrong_column_count"
                value = dict(zip(self.names, value, strict=False))
            rows.append(value)

        columns = []
        for position in positions:
            name = self.names[position]
            cells = [_lookup(row, name) for row in rows] if "." in name else [row.get(name) for row in rows]
            for index, cell in enumerate(cells):
                if cell is None or (type(cell) is str and (cell.isascii() or not _SURROGATE.search(cell))):
                    continue
                if not isinstance(cell, bool) and position not in self.nested:
                    problems[index] = "bad_json"
                cells[index] = json.dumps(cell)
            columns.append(pc.utf8_trim_whitespace(pa.array(cells, pa.string())))
        return columns, pa.array(problems, pa.string())


def looks_like_json(url: str, head: Sequence[str]) -> bool:
    first = next((line for line in head if line.strip()), "")
    named = re.search(r"\.(jsonl|ndjson)(\.\w+)?$", url)
    return bool(named or _JSON_START.match(first)) or isinstance(parse_json(first), list)


def sniff_json(file: TextFile, head: Sequence[str], skip_rows: int, columns: Columns) -> JsonTable:
    lines = [line for line in head[skip_rows:] if line.strip()]
    values = [parse_json(line) for line in lines]
    objects = [value for value in values if isinstance(value, dict)]
    arrays = [
        value
        for value in values
        if isinstance(value, list) and value and not any(isinstance(cell, dict | list) for cell in value[:1])
    ]
    if lines and (not (objects or arrays) or lines[0].strip() in ("[", "{")):
        raise InputError(
            f'{file.url}: starts with "{shorten(lines[0])}", but JSON input needs one whole object a line.\n'
            "If it is one JSON array, convert it with: jq -c '.[]'. If it is not JSON, set format: csv."
        )
    if len(arrays) > len(objects):
        limit_columns(file.url, len(arrays[0]))
        return JsonTable(file, skip_rows, numbered(len(arrays[0])), keyed=False)

    # Inner keys come last, so that the outer ones keep their positions.
    entries = [entry for value in objects for entry in value.items()]
    limit_columns(file.url, len(outer := dict(entries)))
    entries += [inner for key, cell in entries for inner in _inner_entries(key, cell)]
    inner = [key for key in dict(entries) if key not in outer]
    named = {name.casefold() for name in columns.values() if isinstance(name, str)}
    names = (*outer, *(key for at, key in enumerate(inner) if at < _INNER_KEYS_LISTED or key.casefold() in named))
    nested = {key for key, cell in entries if isinstance(cell, dict | list)}
    nested -= {key for key, cell in entries if isinstance(cell, str)}
    return JsonTable(file, skip_rows, names, nested=frozenset(at for at, key in enumerate(names) if key in nested))


def _inner_entries(name: str, value: Any, depth: int = 1) -> Iterator[tuple[str, Any]]:
    for key, cell in value.items() if isinstance(value, dict) and depth < _MAX_KEY_DEPTH else ():
        yield f"{name}.{key}", cell
        yield from _inner_entries(f"{name}.{key}", cell, depth + 1)


def _lookup(row: Any, name: str) -> Any:
    """The value of the key `name`, or else of the inner key that its dots lead to."""
    while isinstance(row, dict) and name not in row and "." in name:
        outer, _, name = name.partition(".")
        row = row.get(outer)
    return row.get(name) if isinstance(row, dict) else None


def parse_json(line: str) -> Any:
    """Return the value, with its numbers as text, or None if the line is not JSON."""
    try:
        return _DECODER.decode(line)
    except (RecursionError, ValueError):
        return None
