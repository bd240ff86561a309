"""Where a text file's data starts: below its comments, its title and its header.

A line is left out only on evidence. Any other odd line stays data, so that it is reported as a bad row.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read.cells import ParsedRow, split_line
from graphmill.ingest.read.table import matching, shorten

MAX_TITLE_LINES = 20

_WORDS = (
    "action|author|brand|category|class|click|count|customer|date|day|dest|destination|dst|dwell|edge|end|"
    "entity|event|follower|followee|frame|from|head|id|index|item|key|label|movie|name|node|paper|product|"
    "rating|relation|score|session|sku|source|src|stamp|start|tag|tail|target|time|to|ts|type|uid|user|value|"
    "vertex|visitor|weight|用户|商品|物品|权重|时间"
)
_USUAL = re.compile(rf"(?:(?:{_WORDS})[-_ .]?){{1,3}}[12]?", re.IGNORECASE)
_UNMISTAKABLE = re.compile(r"(?i:src|dst|[a-z]+[_ ]id)|[a-z]{2,}I[dD]")
_NUMBER = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ TZeE]*")  # or a date
_NO_NUMBER = re.compile(r"|[-+]?(nan|inf|infinity)|n/?a|null|none|\\N", re.IGNORECASE)
_GENERATED = re.compile(r"(V|X|_c|(?i:col|column|field|var)[_ ]?)?([01])")
_COMMENT = re.compile(r"\s*([#%]( |$)|##|%%)")
_MARKS = ("#", "%")

Row = Sequence[str]


class Preamble(NamedTuple):
    skip_rows: int
    header: ParsedRow | None = None


def is_comment(line: str) -> bool:
    """Whether a top line is a comment whatever follows it. `#tag` may be an ID."""
    return _COMMENT.match(line) is not None


def names_columns(row: Row, named: Sequence[str], below: Sequence[Row]) -> bool:
    """Whether the row holds the names in the config or, failing any, usual column names."""
    row = unmarked(row)
    if named:
        return all(matching(name, row) for name in named)
    if _is_generated(row, below):
        return True
    cells = [cell for cell in row if cell]
    usual = [cell for cell in cells if _USUAL.fullmatch(cell)]
    if any(cell[-1].isdigit() for cell in usual) and (not below or _resembles(row, below)):
        return False
    if any(map(_NUMBER.fullmatch, cells)):
        return False
    return len(usual) >= min(2, max(len(row), 1)) or any(map(_UNMISTAKABLE.fullmatch, usual))


def _is_generated(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has the names that a tool gives to unnamed columns, as in `V1,V2`, `_c0,_c1` or pandas's `0,1`."""
    names = [cell for cell in row if cell]
    if len(names) < 2 or not below or not (first := _GENERATED.fullmatch(names[0])):
        return False
    if names != [f"{first[1] or ''}{int(first[2]) + at}" for at in range(len(names))]:
        return False
    if first[1]:
        return not _resembles(row, below)
    # Above numbers, `0,1` may be an edge, unless pandas's index is beside it.
    columns = list(zip(*below, strict=False))[: len(row)]
    has_text = len(below) > 2 and any(all(cell and not _NUMBER.fullmatch(cell) for cell in cells) for cells in columns)
    return first[2] == "0" and (has_text if row[0] else below[0][0].isdecimal())


def unmarked(row: Row) -> list[str]:
    """Take the comment mark off a header such as `#src,dst`."""
    return [row[0].lstrip("#% ") or row[0], *row[1:]]


def find_preamble(
    url: str,
    lines: Sequence[str],
    records: dict[int, ParsedRow],
    separator: str,
    named: Sequence[str],
    options: FileOptions,
) -> Preamble:
    """Find the header and the first row among `lines`, whose `records` are keyed by line index."""
    rows = {index: record.cells for index, record in records.items() if any(record.cells)}
    if options.skip_rows == "auto":
        comments = _comments(lines, rows)
        rows = {index: row for index, row in rows.items() if index not in comments}
        if named and comments and not any(names_columns(row, named, []) for row in rows.values()):
            header = split_line(lines[comments[-1]].lstrip("#% "), separator)
            if options.header is not False and names_columns(header.cells, named, []):
                return Preamble(comments[-1], header)
    if not rows:
        return Preamble(len(lines))

    indexes, table = list(rows), list(rows.values())
    limit = min(len(table), MAX_TITLE_LINES if options.skip_rows == "auto" else 1)
    if options.header is not False:
        for at in range(limit):
            if names_columns(table[at], named, table[at + 1 :]):
                if not _is_title(indexes, table, at):
                    raise InputError(
                        f'{url} line {indexes[at] + 1}: "{shorten(lines[indexes[at]])}" looks like a header, '
                        f"but the lines above it look like data.\nSet skip_rows: {indexes[at]} if they are a "
                        "title, or header: false if all of these lines are data."
                    )
                return Preamble(indexes[at], records[indexes[at]])
        for at in range(limit):
            # This is weaker evidence, so it cannot cost a line above that might be a row.
            clear = all(not any(row[1:]) for row in table[:at]) or indexes[at] > indexes[at - 1] + 1
            if clear and _is_text_above_numbers(table[at], table[at + 1 :]) and _is_title(indexes, table, at):
                return Preamble(indexes[at], records[indexes[at]])

    first = indexes[_count_titles(indexes, table) if options.skip_rows == "auto" else 0]
    if options.header is True or (named and options.header == "auto"):
        return Preamble(first, records[first])
    return Preamble(first)


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def _comments(lines: Sequence[str], rows: dict[int, list[str]]) -> list[int]:
    plain = [row for row in rows.values() if not row[0].startswith(_MARKS)]
    width = usual_width(plain or [row for index, row in rows.items() if not is_comment(lines[index])])
    comments: list[int] = []
    for index, row in rows.items():
        line = lines[index].lstrip()
        malformed = line.startswith(_MARKS) and (len(row) != width or (plain and not any(row[1:])))
        if not (is_comment(line) or malformed or re.fullmatch(r'"?sep=."?', line)):
            # Matrix Market follows its comments with the matrix's size, which looks like an edge.
            return [*comments, index] if lines[0].startswith("%%MatrixMarket") else comments
        comments.append(index)
    return comments


def _is_title(indexes: Sequence[int], table: Sequence[Row], at: int) -> bool:
    """Whether the rows above `at` are unlike data, or else words set apart by a blank line."""
    below = table[at + 1 :]
    shapes = {_shape(row) for row in below if all(row[:2])}
    apart = at > 0 and indexes[at] > indexes[at - 1] + 1
    return all(
        (_shape(row) not in shapes or (apart and not _resembles(row, below)))
        and (_has_words(row) or not _NUMBER.fullmatch(row[0]) or apart)
        for row in table[:at]
    )


def _count_titles(indexes: Sequence[int], table: Sequence[Row]) -> int:
    """Count the title rows above a table with no header: single cells of words, given two of three signs."""
    count = 0
    while count < len(table) - 1 and not any(table[count][1:]) and _has_words(table[count]):
        count += 1
    if not count or usual_width(table[count:]) == 1:
        return 0
    phrases = all(" " in row[0] for row in table[:count])
    apart = indexes[count] > indexes[count - 1] + 1
    return count if phrases + apart + _is_numeric(table[count:], 0) >= 2 else 0


def _is_text_above_numbers(row: Row, below: Sequence[Row]) -> bool:
    if not below or len(row) != usual_width(below) or sum(map(bool, row)) < min(2, len(row)):
        return False
    if any(map(_NUMBER.fullmatch, row)) or _resembles(row, below):
        return False
    return any(not _NO_NUMBER.fullmatch(cell) and _is_numeric(below, at) for at, cell in enumerate(row))


def _is_numeric(rows: Sequence[Row], position: int) -> bool:
    cells = [row[position] for row in rows if position < len(row) and not _NO_NUMBER.fullmatch(row[position])]
    return bool(cells) and sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= 0.9 * len(cells)


def _resembles(row: Row, below: Sequence[Row]) -> bool:
    """Whether a cell of the row comes again below, give or take its digits, as `u1` does in `u27`."""
    own = {re.sub(r"\d+", "0", cell) for cell in row if cell}
    others = (other for other in below[:100] if other != row)
    return any(re.sub(r"\d+", "0", cell) in own for other in others for cell in other[:20])


def _shape(row: Row) -> tuple[bool, ...]:
    return tuple(bool(_NUMBER.fullmatch(cell)) for cell in row if cell)


def _has_words(row: Row) -> bool:
    return any(re.search(r"[^\W\d_]{2}", cell) for cell in row)
