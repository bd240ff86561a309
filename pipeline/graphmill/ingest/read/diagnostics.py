"""Hints for the user: signs that a file which parses is not an edge list, and what is wrong with a malformed line."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.ingest.read.cells import SPACE, split_line
from graphmill.ingest.read.delimited import DelimitedTable
from graphmill.ingest.read.separator import guess_separator, separator_name
from graphmill.ingest.read.table import HEAD_LINES, TEXT_LENGTH, FileTable, shorten

_CELLS_COMPARED = 50
_MIN_ROWS_FOR_SIZE_LINE = 20  # rows, past which a first row that counts them is unlikely to be an edge
MALFORMED = ("wrong_column_count", "bad_quotes")  # the reasons that `diagnose` explains


class FirstRow(NamedTuple):
    """A first row of integers in a file with no header. Only the whole file shows if it is an edge or a size line."""

    line: int
    text: str
    numbers: tuple[int, ...]

    def warning(self, rows: int, largest: Sequence[int]) -> str | None:
        """`rows` counts the file's other rows, and `largest` has their largest ID at each end."""
        numbers = self.numbers
        others = [max(numbers[:at] + numbers[at + 1 :]) for at, number in enumerate(numbers) if number == rows]
        counts_edges = any(other >= min(largest) or rows > _MIN_ROWS_FOR_SIZE_LINE for other in others)
        counts_nodes = list(numbers[:2]) == [each + 1 for each in largest]
        if rows < 2 or min(largest) < 0 or not (counts_edges or counts_nodes):
            return None
        return (
            f'line {self.line}: "{shorten(self.text)}" was read as an edge, but it matches the size of the graph. '
            f"Set skip_rows: {self.line} if it is a size line, or skip_rows: {self.line - 1} if it is an edge."
        )


def largest_ids(batch: pa.RecordBatch, first: FirstRow) -> list[int]:
    """The largest number at each end of the edges below the first row, or -1."""
    below = pc.greater(batch["line"], first.line)
    largest = []
    for ids in (batch["src"], batch["dst"]):
        is_number = pa.types.is_integer(ids.type) or pc.and_(
            pc.ascii_is_decimal(ids), pc.less(pc.binary_length(ids), 19)
        )
        top = pc.max(ids.filter(pc.and_(below, is_number)).cast(pa.int64())).as_py()
        largest.append(-1 if top is None else max(top, -1))
    return largest


def first_rows(table: DelimitedTable) -> list[str]:
    return table.file.head(table.top_lines + HEAD_LINES)[table.top_lines :]


def find_first_row(table: DelimitedTable, lines: Sequence[str]) -> FirstRow | None:
    cells = split_line(lines[0][:100], table.separator).cells if lines and not table.header else []
    if len(cells) in (2, 3) and all(re.fullmatch(r"[0-9]{1,18}", cell) for cell in cells):
        return FirstRow(table.top_lines + 1, lines[0], tuple(map(int, cells)))
    return None


def adjacency_warning(table: DelimitedTable, lines: Sequence[str]) -> str | None:
    """Warn if each node has one row, in which the columns that are not read look like further neighbours."""
    split = (split_line(line, table.separator, table.quotes is not False).cells for line in lines if line.strip())
    rows = [row for cells in split if len(row := [cell for cell in cells[:_CELLS_COMPARED] if cell]) > 1]
    seconds, further = [row[1] for row in rows], [cell for row in rows for cell in row[2:]]
    if len(rows) < 2 or not further or len({row[0] for row in rows}) < 0.99 * len(rows):
        return None
    if sum(len(set(row[1:])) == len(row) - 1 for row in rows) < 0.9 * len(rows) or not _alike(rows, seconds, further):
        return None
    return (
        f'Only the first two cells of a row such as "{shorten(next(filter(str.strip, lines)))}" are read, and the '
        "others look like IDs too. Set format: adjacency if they are more neighbours, or set src and dst if not."
    )


def _alike(rows: Sequence[Sequence[str]], seconds: Sequence[str], further: Sequence[str]) -> bool:
    if all(cell.isdecimal() and len(cell) < 20 for cell in (*seconds, *further)):
        # Ratings are smaller than IDs, and times are larger.
        tops = [max(int(row[at]) for row in rows if at < len(row)) for at in range(1, max(map(len, rows)))]
        typical = sorted(tops)[len(tops) // 2]
        return sum(typical / 10 <= top <= typical * 10 for top in tops) > 0.8 * len(tops)
    known = {re.sub(r"\d+", "0", cell) for cell in seconds} | {row[0] for row in rows}
    return sum(re.sub(r"\d+", "0", cell) in known for cell in further) > len(further) / 2


def diagnose(table: FileTable | None, line: int, text: str, key: str = "") -> tuple[str, str]:
    """Return what differs, and the fix. `key` is what a setting's name starts with, such as "edges.click."."""
    if not isinstance(table, DelimitedTable):
        return "", f"Fix the lines, or check {key}format."
    record, width = split_line(text, table.separator, table.quotes is not False), len(table.names)
    count, is_cut = len(record.cells), len(text) >= TEXT_LENGTH
    if not is_cut and (record.broken or count != width == len(split_line(text, table.separator, False).cells)):
        return "a quote is out of place", f"If quotes are plain text in this file, set {key}quotes: false."
    expected = f"the header has {width} names" if table.header else f"other rows have {width}"
    differs = f"{'at least ' * is_cut}{count} cell{'s' * (count != 1)}, where {expected}"
    skip = f"If the table starts below line {line}, set {key}skip_rows: {line}."
    at_top = line == table.top_lines + 1
    if count == 1:
        other = guess_separator([text], [], quotes=True)[0]
        if other != SPACE and len(split_line(text, other).cells) == width:
            usual = separator_name(table.separator)
            return differs, f"The other lines are split at each {usual}. Write all in one way."
        return differs, f"Fix or remove the lines. {skip}"
    if not table.header:
        return differs, (
            f"If each line is a node and then its neighbours, set {key}format: adjacency. "
            + (skip if at_top else "Otherwise fix the lines.")
        )
    if count == width + 1 and at_top:
        return differs, (
            f"If the header lacks a name, add it, or set {key}header: false and {key}skip_rows: {table.top_lines} "
            "and give the columns by position."
        )
    if count > width:
        return differs, (
            f"Put quotes round a cell that holds a {separator_name(table.separator)}. If each line is a node and "
            f"then its neighbours, set {key}format: adjacency."
        )
    return differs, "Give the lines a cell for each column, even if it is empty."
