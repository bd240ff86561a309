"""Guessing a text file's separator."""

import re
from collections import Counter
from collections.abc import Sequence

from graphmill.config.files import SEPARATOR_NAMES
from graphmill.errors import InputError
from graphmill.ingest.read.cells import SPACE, split_line, split_lines
from graphmill.ingest.read.header import MAX_TITLE_LINES, is_comment, names_columns
from graphmill.ingest.read.table import shorten

# The rarer a character is inside IDs and numbers, the earlier it is listed. Hive writes \x01, MovieLens "::".
_CANDIDATES = ("\x01", "\t", ";", "|", ",", "::", SPACE)
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 16  # of a line
_PADDED = re.compile(r"(?:(?<![ \t])[ \t]++)?([,;|]|::)[ \t]*+")
_QUOTED = re.compile(r'"[^"]*"?')
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")


def guess_separator(url: str, head: Sequence[str], named: Sequence[str], quotes: bool) -> str:
    if head and (declared := re.fullmatch(r'"?sep=(.)"?', head[0])):
        return declared[1]
    lines = [line[:_SAMPLE_CHARACTERS] for line in head if line.strip() and not is_comment(line)][:_SAMPLE_LINES]
    fits = {separator: _fit(lines, separator, quotes) for separator in _CANDIDATES}
    possible = [separator for separator, fit in fits.items() if fit > 0]
    for line in lines[:MAX_TITLE_LINES] if len(possible) > 1 else ():
        for separator in possible:
            cells = split_line(line, separator, quotes).cells
            # A title such as "User item clicks" is no header.
            if len(cells) > 1 and (named or separator != SPACE) and names_columns(cells, named, []):
                return separator

    # Tabs beside empty cells split nothing, yet they show that the spaces are inside IDs.
    tabbed = sum("\t" in _QUOTED.sub("", line) for line in lines)
    if SPACE in possible and 2 * tabbed >= len(lines):
        possible.remove(SPACE)
    likely = [separator for separator in possible if fits[separator] >= 0.5] or possible
    if len(likely) < 2:
        return likely[0] if likely else "\t"
    if likely == [",", SPACE] and _only_decimal_commas(lines):
        return SPACE
    # Titles and IDs hold spaces, so spaces separate only where nothing else does.
    best = max(fits[separator] for separator in likely if separator != SPACE)
    chosen = next(separator for separator in likely if fits[separator] >= 0.9 * best)
    # Another separator may be meant, unless the first two cells have it only as in `0,5` or `Smith, J`.
    first, *rest = split_line(lines[-1], chosen, quotes).cells
    cells = [first, *(cell for cell in rest[:1] if not _DECIMAL_COMMA.fullmatch(cell))]
    for other in (each for each in ";|," if each != chosen and chosen not in "\t\x01" and fits[each] >= fits[chosen]):
        if any(re.search(rf"[{other}]\S", cell) for cell in cells):
            raise InputError(
                f'{url}: lines such as "{shorten(lines[-1])}" may be split at each {separator_name(chosen)} or at '
                f"each {separator_name(other)}.\nSet separator to one of them."
            )
    return chosen


def separator_name(separator: str) -> str:
    return next((name for name, value in SEPARATOR_NAMES.items() if value == separator), repr(separator))


def _fit(lines: Sequence[str], separator: str, quotes: bool) -> float:
    """From 0 to 1: how many lines the separator splits, and how evenly."""
    if not any(separator in line for line in lines):
        return 0.0
    if separator.isspace():
        lines = [_PADDED.sub(r"\1", line).strip(SPACE) for line in lines]
    records = split_lines(lines, separator, quotes).values()
    rows = [record for record in records if any(record.cells)]
    # White space at a line's end is padding, where any other separator marks an empty cell.
    least = 2 if separator.isspace() else 1
    split = [row for row in rows if len(row.cells) > 1 and sum(map(bool, row.cells)) >= least]
    if not split:
        return 0.0
    even = Counter(len(row.cells) for row in split if not row.broken)
    return (len(split) + max(even.values(), default=0)) / (2 * len(rows))


def _only_decimal_commas(lines: Sequence[str]) -> bool:
    """Whether the lines are like `a b 0,5`."""
    rows = [line.split() for line in lines]
    commas = [(at, cell) for row in rows for at, cell in enumerate(row) if "," in cell]
    return min(map(len, rows)) > 2 and all(at > 1 and _DECIMAL_COMMA.fullmatch(cell) for at, cell in commas)
