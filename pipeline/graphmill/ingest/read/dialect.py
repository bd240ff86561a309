"""A delimited file's dialect, from its first lines."""

from collections import Counter
from collections.abc import Sequence

from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read.cells import split_lines
from graphmill.ingest.read.delimited import DelimitedTable
from graphmill.ingest.read.header import Row, find_preamble, is_comment, unmarked, usual_width
from graphmill.ingest.read.lines import TextFile
from graphmill.ingest.read.listing import folder_values
from graphmill.ingest.read.separator import guess_separator
from graphmill.ingest.read.table import HEAD_LINES, Columns, limit_columns, matching, numbered

MAX_TOP_LINES = 250_000


def sniff_delimited(file: TextFile, head: Sequence[str], options: FileOptions, columns: Columns) -> DelimitedTable:
    skipped = 0 if options.skip_rows == "auto" else options.skip_rows
    lines = head[skipped:]
    folders = list(folder_values(file.url))
    named = [name for name in columns.values() if isinstance(name, str) and not matching(name, folders)]
    quotes = options.quotes is not False
    separator = guess_separator(file.url, lines, named, quotes) if options.separator == "auto" else options.separator
    records = split_lines(lines, separator, quotes)
    limit_columns(file.url, usual_width([record.cells for record in records.values()]))
    top = find_preamble(file.url, lines, records, separator, named, options)
    top_lines = top.skip_rows + (top.header.num_lines if top.header else 0)
    body = [record for index, record in records.items() if index >= top_lines and any(record.cells)]
    rows = [record.cells for record in body]

    if top.header:
        names = tuple(top.header.cells if matching(top.header.cells[0], named) else unmarked(top.header.cells))
        named_width = max(position for position, name in enumerate(names) if name) + 1
        min_cells = named_width - (named_width > 2 and _both_common(rows, named_width))
    else:
        min_cells, width = _cell_range(rows, separator, columns) if rows else (0, 0)
        names = numbered(width)

    return DelimitedTable(
        file=file,
        names=names,
        separator=separator,
        quotes=options.quotes,
        header=top.header is not None,
        skip_rows=skipped + top.skip_rows,
        top_lines=skipped + top_lines,
        min_cells=min_cells,
        splittable=options.quotes is not True and all(record.num_lines == 1 for record in body),
    )


def read_head(file: TextFile, options: FileOptions) -> list[str]:
    """Read enough lines to guess from, however many blank lines and comments come first."""
    skipped = 0 if options.skip_rows == "auto" else options.skip_rows
    wanted = skipped + HEAD_LINES
    while True:
        head = file.head(wanted)
        early = head[skipped : -HEAD_LINES // 2]
        if len(head) < wanted or any(line.strip(" \t,;|") and not is_comment(line) for line in early):
            return head
        if len(early) > MAX_TOP_LINES:
            raise InputError(
                f"{file.url}: starts with more than the limit of {MAX_TOP_LINES:,} blank lines and comments.\n"
                "Remove them, or export the file again."
            )
        wanted = skipped + 4 * (wanted - skipped)


def _cell_range(rows: Sequence[Row], separator: str, columns: Columns) -> tuple[int, int]:
    """Return the fewest and the most cells in a good row of a file that has no header."""
    width = usual_width(rows)
    weight = columns.get("weight")
    if weight == width and (width == 2 or any(len(row) == width + 1 for row in rows)):
        width += 1
    if weight == width - 1 and width > 2:
        return width - 1, width
    # With other separators a longer row is more likely an ID that holds one, as "Smith, J" does.
    if separator == "\t":
        for longest in (width, width + 1):
            if longest > 2 and _both_common(rows, longest):
                return longest - 1, longest
    return width, width


def _both_common(rows: Sequence[Row], width: int) -> bool:
    """Whether rows with and without the last column are both too many to be mistakes."""
    counts = Counter(map(len, rows))
    return min(counts[width], counts[width - 1]) >= max(2, len(rows) // 20)
