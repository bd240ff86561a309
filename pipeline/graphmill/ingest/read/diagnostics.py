"""Whether a first row of numbers is an edge, and what is wrong with a malformed line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.ingest.findings import Finding
from graphmill.ingest.read.cells import split_line
from graphmill.ingest.read.delimited import DelimitedTable
from graphmill.ingest.read.separator import separator_name
from graphmill.ingest.read.table import TEXT_LENGTH, FileTable, numbered

_FEW_ROWS = 20  # up to which an ID may well equal the number of rows by chance
MALFORMED = ("wrong_column_count", "bad_quotes")  # the reasons that `diagnose` explains


class Extent(NamedTuple):
    """The numbers among the IDs below a file's first row. The largest is -1 at an end that has none."""

    smallest: int = 2**63
    largest_src: int = -1
    largest_dst: int = -1

    def merged(self, other: "Extent") -> "Extent":
        return Extent(min(self.smallest, other.smallest), *map(max, self[1:], other[1:]))


class FirstRow(NamedTuple):
    """A first row of integers in a file with no header. Only the whole file shows whether it is an edge."""

    line: int
    numbers: tuple[int, ...]
    may_be_names: bool  # pandas calls unnamed columns 0, 1 and so on

    def extent_below(self, batch: pa.RecordBatch) -> Extent:
        below, bounds = pc.greater(batch["line"], self.line), []
        for ids in (batch["src"], batch["dst"]):
            is_number = pa.types.is_integer(ids.type) or pc.and_(
                pc.ascii_is_decimal(ids), pc.less(pc.binary_length(ids), 19)
            )
            numbers = ids.filter(pc.and_(below, is_number)).cast(pa.int64()).to_numpy()
            bounds.append((int(numbers.min(initial=2**63 - 1)), int(numbers.max(initial=-1))))
        return Extent(min(low for low, _ in bounds), *(high for _, high in bounds))

    def is_settled(self, below: Extent) -> bool:
        """Whether the IDs so far lie on both sides of this row's, so that no further one can change the findings."""
        own = max(self.numbers[:2])
        return below.smallest <= (0 if self.may_be_names else own) and own < max(below.largest_src, below.largest_dst)

    def findings(self, url: str, rows: int, below: Extent) -> Iterator[Finding]:
        """`rows` counts the file's other rows."""
        numbers, largest = self.numbers, max(below.largest_src, below.largest_dst)
        if rows < 2 or largest < 0:
            return
        is_size = numbers[-1] == rows and numbers[0] >= largest
        if rows > _FEW_ROWS:
            is_size |= rows in numbers and not below.smallest <= max(numbers[:2]) < largest
            is_size |= numbers[:2] == (below.largest_src + 1, below.largest_dst + 1)
        if is_size or (self.may_be_names and (below.smallest > 0 or len(numbers) > 2)):
            what = "a size line, since it fits the graph's size" if is_size else "the names that pandas gives columns"
            yield Finding(
                "odd_row",
                f'{url} line {self.line}: "{" ".join(map(str, numbers))}" may be {what}. '
                f"Set skip_rows: {self.line} to leave it out, or skip_rows: {self.line - 1} if it is an edge.",
            )


def find_first_row(table: DelimitedTable, may_have_header: bool) -> FirstRow | None:
    lines = table.file.head(table.top_lines + 2)[table.top_lines :]
    first, second, *_ = [split_line(line[:100], table.separator).cells for line in (*lines, "", "")]
    if len(first) < 2 or not all(re.fullmatch(r"[0-9]{1,18}", cell) for cell in first):
        return None
    # A sorted list of edges that starts with 0,1 goes on with the node 0, 1 or 2.
    may_be_names = may_have_header and tuple(first) == numbered(len(first)) and set(second[:2]).isdisjoint(numbered(3))
    return FirstRow(table.top_lines + 1, tuple(map(int, first)), may_be_names)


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
        if any(len(split_line(text, other).cells) == width for other in "\t;|,"):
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
