"""One record's cells, in plain Python: for sniffing, and for the few lines that Arrow cannot split.

The csv module will not do here. It has no runs of spaces, and a stray quote makes it swallow rows.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

SPACE = " "  # as a separator: any run of spaces and tabs
MAX_RECORD_LINES = 200
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
NULL = "\\N"  # as Hive and databases write an empty cell


class ParsedRow(NamedTuple):
    cells: list[str]
    broken: frozenset[int] = frozenset()  # cells that open a quote and do not close it properly
    num_lines: int = 1
    ambiguous: bool = False  # its lines could also be separate rows, between two stray quotes
    is_open: bool = False  # a later line could still close the first broken cell
    stray_quotes: bool = False  # a cell that is not quoted has a quote in it
    unquoted_break: bool = False  # or a line break

    @property
    def defects(self) -> tuple[bool, bool, bool]:
        """A sort key for two ways to parse one line. Smaller is better."""
        return bool(self.broken) and not self.is_open, self.is_open, self.stray_quotes


def split_line(line: str, separator: str, quotes: bool = True) -> ParsedRow:
    """A quote within quotes is doubled, or else follows a backslash, as Spark writes it."""
    if separator == SPACE:
        line = line.strip(" \t")
    if not quotes or '"' not in line:
        return ParsedRow([cell.strip() for cell in _patterns(separator).boundary.split(line)])
    readings = (_split_quoted(line, separator, backslashes) for backslashes in (False, True)[: 1 + ('\\"' in line)])
    return min(readings, key=lambda record: record.defects)


def _split_quoted(line: str, separator: str, backslashes: bool) -> ParsedRow:
    quoted, unclosed, boundary = _patterns(separator, backslashes)
    cells: list[str] = []
    broken: set[int] = set()
    position, is_open, stray_quotes, unquoted_break = 0, False, False, False
    while True:
        match = quoted.match(line, position)
        end = boundary.search(line, match.end() if match else position)
        if match:
            cells.append(_unescaped(match[1], backslashes).strip())
        else:
            cell = line[position : end.start() if end else None]
            cells.append(cell.strip())
            stray_quotes |= '"' in cell
            unquoted_break |= "\n" in cell
            if cells[-1].startswith('"'):
                is_open |= not broken and unclosed.match(line, position) is not None
                broken.add(len(cells) - 1)
        if not end:
            return ParsedRow(
                cells, frozenset(broken), is_open=is_open, stray_quotes=stray_quotes, unquoted_break=unquoted_break
            )
        position = end.end()


def _unescaped(cell: str, backslashes: bool) -> str:
    # A cell with no quote in it reads the same, whatever else is on its line.
    return re.sub(r'\\(["\\])', r"\1", cell) if backslashes and '"' in cell else cell.replace('""', '"')


def join_lines(lines: Sequence[str], separator: str, width: int | None = None) -> ParsedRow | None:
    """Return the record that starts on the first line, if its quoted cells hold line breaks."""
    for last in range(1, min(len(lines), MAX_RECORD_LINES)):
        if '"' not in lines[last]:
            continue
        own = lines[: last + 1]
        text = "\n".join(own)
        record = split_line(text, separator)
        if record.is_open:
            continue
        if record.broken or record.unquoted_break or width not in (None, len(record.cells)):
            return None
        sizes = [len(split_line(line, separator, quotes=False).cells) for line in own if line.strip()]
        whole = [size == len(record.cells) for size in sizes]
        ambiguous = whole[0] and whole[-1] and 2 * sum(whole) > len(whole)
        return ParsedRow(record.cells, num_lines=len(own), ambiguous=ambiguous)
    return None


def split_lines(lines: Sequence[str], separator: str, quotes: bool) -> dict[int, ParsedRow]:
    """Return every record, by the index of its first line."""
    records = {}
    index = 0
    while index < len(lines):
        record = split_line(lines[index], separator, quotes)
        if record.is_open:
            record = join_lines(lines[index : index + MAX_RECORD_LINES], separator) or record
        records[index] = record
        index += record.num_lines
    return records


class _Patterns(NamedTuple):
    quoted: re.Pattern[str]
    unclosed: re.Pattern[str]
    boundary: re.Pattern[str]


@cache
def _patterns(separator: str, backslashes: bool = False) -> _Patterns:
    boundary = r"[ \t]+" if separator == SPACE else re.escape(separator)
    padding = "" if separator == SPACE else rf"(?:(?!{boundary})[^\S\n])*+"
    inside = r'(?:[^"\\]++|\\["\\]?)*+' if backslashes else r'(?:[^"]++|"")*+'
    quoted = rf'{padding}"({inside})"{padding}(?={boundary}|\Z)'
    return _Patterns(re.compile(quoted), re.compile(rf'\s*+"{inside}\Z'), re.compile(boundary))
