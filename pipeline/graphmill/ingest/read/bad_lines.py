"""What is wrong with a line that does not fit its table, and the setting that helps."""

from graphmill.ingest.read.cells import SPACE, split_line
from graphmill.ingest.read.delimited import DelimitedTable
from graphmill.ingest.read.separator import guess_separator, spoken
from graphmill.ingest.read.splits import TEXT_LENGTH
from graphmill.ingest.read.table import Table

MISSHAPEN = ("wrong_column_count", "bad_quotes")  # the reasons that `diagnose` explains


def diagnose(table: Table | None, line: int, text: str, key: str = "") -> tuple[str, str]:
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
            return differs, f"The other lines are split at each {spoken(table.separator)}. Write all in one way."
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
            f"Put quotes round a cell that holds a {spoken(table.separator)}. If each line is a node and then its "
            f"neighbours, set {key}format: adjacency."
        )
    return differs, "Give the lines a cell for each column, even if it is empty."
