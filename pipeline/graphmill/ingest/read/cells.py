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
INTEGER = r"^[-+]?\d{1,19}$"  # with no more digits than an int64, which it may still exceed


class Record(NamedTuple):
    cells: list[str]
    broken: frozenset[int] = frozenset()  # cells that open a quote and do not close it rightly
    num_lines: int = 1
    doubtful: bool = False  # its lines might as well be rows of their own, between two stray quotes

    @property
    def is_open(self) -> bool:
        """Whether a later line could still close the first broken cell."""
        if not self.broken:
            return False
        rest = " ".join(self.cells[min(self.broken) :])
        return '"' not in rest[1:].replace('""', "")


def split_line(line: str, separator: str, quotes: bool = True) -> Record:
    if separator == SPACE:
        line = line.strip(" \t")
    quoted, boundary = _patterns(separator)
    if not quotes or '"' not in line:
        return Record([cell.strip() for cell in boundary.split(line)])
    cells: list[str] = []
    broken = set()
    position = 0
    while True:
        match = quoted.match(line, position)
        end = boundary.search(line, match.end() if match else position)
        if match:
            cells.append(match[1].replace('""', '"').strip())
        else:
            cells.append(line[position : end.start() if end else None].strip())
            if cells[-1].startswith('"'):
                broken.add(len(cells) - 1)
        if not end:
            return Record(cells, frozenset(broken))
        position = end.end()


def join_lines(lines: Sequence[str], separator: str, width: int | None = None) -> Record | None:
    """Return the record that starts on the first line, if its quoted cells hold line breaks."""
    for last in range(1, min(len(lines), MAX_RECORD_LINES)):
        if '"' not in lines[last]:
            continue
        own = lines[: last + 1]
        text = "\n".join(own)
        record = split_line(text, separator)
        if record.is_open:
            continue
        outside_quotes = _patterns(separator)[0].sub("", text)
        if record.broken or "\n" in outside_quotes or width not in (None, len(record.cells)):
            return None
        sizes = [len(split_line(line, separator, quotes=False).cells) for line in own if line.strip()]
        whole = [size == len(record.cells) for size in sizes]
        doubtful = whole[0] and whole[-1] and 2 * sum(whole) > len(whole)
        return Record(record.cells, num_lines=len(own), doubtful=doubtful)
    return None


def split_lines(lines: Sequence[str], separator: str, quotes: bool) -> dict[int, Record]:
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


@cache
def _patterns(separator: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    boundary = r"[ \t]+" if separator == SPACE else re.escape(separator)
    padding = "" if separator == SPACE else rf"(?:(?!{boundary})[^\S\n])*+"
    quoted = rf'{padding}"((?:[^"]++|"")*+)"{padding}(?={boundary}|\Z)'
    return re.compile(quoted), re.compile(boundary)
