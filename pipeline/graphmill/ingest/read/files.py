"""From a path to its input files, and from one of those to the table that reads it."""

from graphmill.config.files import FileOptions
from graphmill.ingest.read import listing
from graphmill.ingest.read.formats import sniff
from graphmill.ingest.read.table import Columns, Table
from graphmill.store.inputs import InputFile


def list_files(pattern: str) -> list[InputFile]:
    return listing.list_files(pattern)


def open_table(file: InputFile, options: FileOptions, columns: Columns) -> tuple[Table, list[str]]:
    """Return the table, and notes on what was assumed."""
    return sniff(file.url, options, columns)
