"""Delimited text, split into cells a block at a time by Arrow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import whitespace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.errors import InputError
from graphmill.ingest.read.cells import MAX_RECORD_LINES, NULL, SPACE, ParsedRow, join_lines, split_line
from graphmill.ingest.read.lines import TextFile
from graphmill.ingest.read.table import Rows, Span, shorten

_PROBLEMS = (None, "wrong_column_count", "bad_quotes", "repeated_header")
_WRONG_COLUMN_COUNT, _BAD_QUOTES, _REPEATED_HEADER = 1, 2, 3


@dataclass(frozen=True)
class DelimitedTable:
    file: TextFile
    names: tuple[str, ...]
    separator: str
    quotes: Literal["auto"] | bool
    header: bool
    skip_rows: int  # lines above the header, or above the data
    top_lines: int  # lines above the data
    min_cells: int
    splittable: bool

    def spans(self, size: int, split_bytes: int) -> list[Span]:
        return self.file.spans(size, split_bytes, self.top_lines) if self.splittable else [Span()]

    def count(self, span: Span) -> int:
        return self.file.count(span)

    def facts(self) -> dict[str, object]:
        dialect = {"separator": self.separator, "header": self.header, "skip_rows": self.skip_rows}
        return {"format": "csv", **self.file.facts(), **dialect}

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]:
        # A quote that is open near a block's end holds its lines back until what follows is known.
        held = pa.array([], pa.string())
        first = 0
        for number, block in self.file.lines(span, lines_before, self.top_lines):
            first = number - len(held)
            lines = pa.concat_arrays([held, block]) if len(held) else block
            rows, used = self._parse(lines, first, positions, following=None)
            held, first = lines.slice(used), first + used
            yield rows
        if len(held):
            yield self._parse(held, first, positions, self._lines_after(span, first + len(held) - 1))[0]

    def _lines_after(self, span: Span, lines_before: int) -> list[str]:
        lines: list[str] = []
        if span.stop is not None:
            for _, block in self.file.lines(Span(span.stop), lines_before):
                lines += block.slice(0, MAX_RECORD_LINES).to_pylist()
                if len(lines) >= MAX_RECORD_LINES:
                    break
        return lines

    def _parse(
        self, lines: pa.Array, first: int, positions: Sequence[int], following: list[str] | None
    ) -> tuple[Rows, int]:
        """Return the rows, and how many of the lines they account for."""
        values, starts, sizes, irregular = self._split(lines)
        keep = np.ones(len(lines), bool)
        problems = np.zeros(len(lines), np.int8)
        records, used = self._split_irregular(lines, irregular, first, following)
        if records:
            patch: list[str] = []
            for index, record in records.items():
                starts[index], sizes[index] = len(values) + len(patch), len(record.cells)
                patch += record.cells
                keep[index + 1 : index + record.num_lines] = False
                if record.is_open or not record.broken.isdisjoint(positions):
                    problems[index] = _BAD_QUOTES
            values = pa.concat_arrays([values, pa.array(patch, pa.string())])
        keep[used:] = False

        width, is_filled = len(self.names), pc.binary_length(values).to_numpy() > 0
        is_blank, overfull = sizes == 0, sizes > width
        if not is_filled.all():
            # filled[i] counts the cells before cell i that are not empty.
            filled, ends = np.concatenate([[0], np.cumsum(is_filled, dtype=np.int32)]), starts + sizes
            is_blank = filled[ends] == filled[starts]
            overfull = filled[ends] > filled[np.minimum(starts + width, ends)]
        keep &= ~is_blank
        problems[((sizes < self.min_cells) | overfull) & (problems == 0)] = _WRONG_COLUMN_COUNT
        if self.header:
            problems[self._repeated_headers(values, starts, sizes)] = _REPEATED_HEADER

        kept = np.flatnonzero(keep)
        starts, sizes = starts[kept], sizes[kept]
        fewest = sizes.min(initial=width)
        cells = [values.take(pa.array(starts + at, mask=None if at < fewest else sizes <= at)) for at in positions]
        if NULL.encode() in lines.buffers()[2].to_pybytes():
            cells = [pc.if_else(pc.equal(column, NULL), "", column) for column in cells]
        rows = Rows(
            line=pa.array(kept + first),
            cells=cells,
            problem=pa.array(_PROBLEMS).take(problems[kept]) if problems.any() else pa.nulls(len(kept), pa.string()),
            text=lines if len(kept) == len(lines) else lines.take(kept),
        )
        return rows, used

    def _split(self, lines: pa.Array) -> tuple[pa.Array, NDArray[np.int64], NDArray[np.int64], list[int]]:
        """Return all cells end to end, each line's first cell and cell count, and the lines left for Python."""
        if self.separator == SPACE:
            cells = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        else:
            cells = pc.split_pattern(lines, self.separator)
        offsets = cells.offsets.to_numpy().astype(np.int64)
        data = lines.buffers()[2].to_pybytes()
        trim = pc.ascii_trim_whitespace if data.isascii() else pc.utf8_trim_whitespace
        has_blanks = not data.isascii() or any(each.encode() in data for each in set(whitespace) - {self.separator})
        values = trim(cells.values) if has_blanks else cells.values
        irregular = []
        if self.quotes and b'"' in data:
            opened = pc.starts_with(values, '"')
            enclosed = pc.and_(pc.and_(opened, pc.ends_with(values, '"')), pc.equal(pc.count_substring(values, '"'), 2))
            if b'\\"' in data:
                enclosed = pc.and_not(enclosed, pc.ends_with(values, '\\"'))
            values = pc.if_else(enclosed, trim(pc.ascii_trim(values, '"')), values)
            hard = np.flatnonzero(pc.and_not(opened, enclosed).to_numpy(zero_copy_only=False))
            irregular = np.unique(np.searchsorted(offsets, hard, side="right") - 1).tolist()
        return values, offsets[:-1].copy(), np.diff(offsets), irregular

    def _split_irregular(
        self, lines: pa.Array, irregular: list[int], first: int, following: list[str] | None
    ) -> tuple[dict[int, ParsedRow], int]:
        """Split the lines whose quotes hold separators, quotes or line breaks."""
        records: dict[int, ParsedRow] = {}
        texts = lines.to_pylist() + (following or []) if irregular else []
        free = 0
        for index in irregular:
            if index < free:
                continue
            record = split_line(texts[index], self.separator)
            if record.is_open:
                ahead = texts[index : index + MAX_RECORD_LINES]
                if following is None and len(ahead) < MAX_RECORD_LINES:
                    return records, index
                record = join_lines(ahead, self.separator, len(self.names)) or record
            records[index], free = record, index + record.num_lines
            if record.ambiguous and self.quotes == "auto":
                raise InputError(
                    f"{self.file.url} line {first + index}: {shorten(texts[index])!r} opens a quote that "
                    f"line {first + free - 1} closes, yet these lines look like rows of their own.\n"
                    "Set quotes: true if they are one row, or quotes: false if the quotes are text."
                )
            if free > len(lines):
                raise InputError(
                    f"{self.file.url} line {first + index}: a quoted cell holds a line break just where this "
                    "large file was cut for reading in parallel.\nSet quotes: true to read it in one piece."
                )
        return records, len(lines)

    def _repeated_headers(
        self, values: pa.Array, starts: NDArray[np.int64], sizes: NDArray[np.int64]
    ) -> NDArray[np.intp]:
        """Find the headers of files that were joined to this one, which would otherwise become edges."""
        found = np.flatnonzero(sizes >= len(self.names))
        for position, name in enumerate(self.names):
            same = pc.equal(values.take(starts[found] + position), name)
            if not len(found := found[same.to_numpy(zero_copy_only=False)]):
                break
        return found
