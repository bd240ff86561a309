"""From a file's first bytes to the table that reads it."""

from itertools import takewhile

from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read.adjacency import AdjacencyTable
from graphmill.ingest.read.by_line import LineTable, looks_like_json, sniff_json
from graphmill.ingest.read.content import (
    START_BYTES,
    compression_of,
    open_content,
    reject_unsupported,
    text_encoding,
    typed_format_of,
)
from graphmill.ingest.read.dialect import read_head, sniff_delimited
from graphmill.ingest.read.euler import EDGES, NODES, sniff_euler
from graphmill.ingest.read.header import is_comment
from graphmill.ingest.read.lines import TextFile
from graphmill.ingest.read.patterned import NETWORKX, PATTERNS, ItemTable, PatternTable, looks_like_networkx
from graphmill.ingest.read.table import Columns, FileTable
from graphmill.ingest.read.typed import TypedTable


def sniff(url: str, options: FileOptions, columns: Columns) -> FileTable:
    """An empty file is a table with no columns."""
    start = _start(url, None)
    if compression := compression_of(start):
        start = _start(url, compression)
    typed = options.format if options.format in ("parquet", "orc") else typed_format_of(start)
    if typed and start:
        if compression:
            raise InputError(f"{url}: is {typed} inside {compression}, which cannot be read.\nUnpack it.")
        return TypedTable.sniff(url, typed)

    reject_unsupported(url, start)
    file = TextFile.starting(url, compression, text_encoding(start, options.encoding), start)
    skip_rows = 0 if options.skip_rows == "auto" else options.skip_rows
    if options.format == "lines":
        return LineTable(file, skip_rows + (options.header is True))
    if options.format == "paddlerec_items":
        return ItemTable(file, skip_rows + (options.header is True))
    if options.format in PATTERNS:
        return PatternTable.of(file, skip_rows + (options.header is True), options.format)
    guess = options.format == "auto" and options.separator == "auto"
    # Before the head is read, since an Euler 2.x graph may be one line of any length.
    may_be_euler = guess or options.format in (EDGES, NODES)
    if may_be_euler and (euler := sniff_euler(file, start, options.format, skip_rows, columns)):
        return euler
    head = read_head(file, options)
    if options.format == "adjacency":
        return AdjacencyTable.sniff(file, head, options)
    columns = {**columns, **options.where_columns}
    if options.skip_rows == "auto":
        skip_rows = len(list(takewhile(is_comment, head)))
    if options.format == "jsonl" or (guess and looks_like_json(url, head[skip_rows:])):
        return sniff_json(file, head, skip_rows, columns)
    if guess and options.header is not True and looks_like_networkx(head[skip_rows:]):
        return PatternTable.of(file, skip_rows, NETWORKX)
    return sniff_delimited(file, head, options, columns)


def _start(url: str, compression: str | None) -> bytes:
    with open_content(url, compression) as file:
        return file.read(START_BYTES)
