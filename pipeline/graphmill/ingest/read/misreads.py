"""Signs, in a file's first rows, that a table which reads without fault is not a list of edges."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.ingest.read.cells import split_line
from graphmill.ingest.read.delimited import DelimitedTable
from graphmill.ingest.read.table import HEAD_LINES, shorten

_CELLS_COMPARED = 50
_NO_COINCIDENCE = 20  # rows, past which a first row that counts them is unlikely to be an edge


class FirstRow(NamedTuple):
    """One of whole numbers alone, in a file with no header. Only the whole file can tell whether it is an edge."""

    line: int
    text: str
    numbers: tuple[int, ...]

    def warning(self, rows: int, largest: Sequence[int]) -> str | None:
        """`rows` counts the file's other rows, and `largest` has their largest ID at each end."""
        numbers = self.numbers
        others = [max(numbers[:at] + numbers[at + 1 :]) for at, number in enumerate(numbers) if number == rows]
        counts_edges = any(other >= min(largest) or rows > _NO_COINCIDENCE for other in others)
        counts_nodes = list(numbers[:2]) == [each + 1 for each in largest]
        if rows < 2 or min(largest) < 0 or not (counts_edges or counts_nodes):
            return None
        return (
            f'line {self.line}: "{shorten(self.text)}" was read as an edge, but it matches the size of the graph. '
            f"Set skip_rows: {self.line} if it is a size line, or skip_rows: {self.line - 1} if it is an edge."
        )


def largest_ends(batch: pa.RecordBatch, first: FirstRow) -> list[int]:
    """The largest number at each end of the edges below the first row, or -1."""
    below = pc.greater(batch["line"], first.line)
    largest = []
    for ids in (batch["src"], batch["dst"]):
        is_number = pc.and_(pc.ascii_is_decimal(ids), pc.less(pc.binary_length(ids), 19))
        top = pc.max(ids.filter(pc.and_(below, is_number)).cast(pa.int64())).as_py()
        largest.append(-1 if top is None else top)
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
