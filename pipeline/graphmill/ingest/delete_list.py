"""Reading one file of a delete list. A request holds for good, so nothing in such a file is guessed."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.lists import NodeList
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.read.delimited import DelimitedTable
from graphmill.ingest.read.files import open_table
from graphmill.ingest.read.ids import plan_node_list, read_listed, with_integer_ids
from graphmill.ingest.read.integers import is_rounded
from graphmill.ingest.read.roles import find_role
from graphmill.ingest.read.table import HEAD_LINES
from graphmill.ingest.spelling import GROUPED_NUMBER
from graphmill.store.inputs import InputFile

_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.\w+)?$")
# Also as it is grouped in India, and with a decimal comma before an exponent.
_ONE_NUMBER = re.compile(rf"{GROUPED_NUMBER.pattern}|\d\d?(,\d\d)+,\d{{3}}|\d,\d+[eE]\+\d+")


def read_delete_list(file: InputFile, config: Config, kind: str, integer: bool) -> pa.Array:
    """The distinct IDs, as text. The first bad line is an error."""
    settings = config.delete[kind]
    # A header that is taken for an ID deletes nothing or is refused. An ID taken for a header stays published.
    certain = {"header": isinstance(settings.id, str), "skip_rows": 0}
    settings = settings.model_copy(update={key: certain[key] for key in certain if getattr(settings, key) == "auto"})
    _check_layout(file, kind, settings)
    chunks = []
    for split in plan_node_list([file], "delete", kind, settings):
        for batch in read_listed(split, integer=False):
            if kind in config.integer_types:
                _refuse_thousands(file, batch["id"])
            chunks.append((with_integer_ids(split, batch) if integer else batch)["id"])
    ids = pa.chunked_array(chunks, pa.string()).unique()
    floats = ids.filter(pc.match_substring_regex(ids, r"[.+]"))  # without either, `12e45` is more likely a hash
    for rounded in floats.filter(is_rounded(floats))[:1].to_pylist():
        raise InputError(
            f'{file.url}: "{rounded}" has lost digits as a float, so the ID that it stands for would not be deleted.\n'
            "Export the list again as integers or text, without passing it through a spreadsheet."
        )
    return ids


def _refuse_thousands(file: InputFile, ids: pa.Array) -> None:
    for unclear in ids.filter(pc.match_substring_regex(ids, r"^\d{1,3}\.000$"))[:1].to_pylist():
        raise InputError(
            f'{file.url}: "{unclear}" may be {unclear[:-4]} or {unclear[:-4]}000.\nWrite the IDs with digits alone.'
        )


def _check_layout(file: InputFile, kind: str, settings: NodeList) -> None:
    table = open_table(file, settings, {"id": settings.id or 0})
    is_named, is_empty = isinstance(settings.id, str), not (table.names and (file.size or file.lake))
    has_header = is_named or settings.header is True or file.url.endswith((".parquet", ".orc"))
    if is_empty and has_header and settings.format != "jsonl" and not _JSON_NAME.search(file.url):
        why = f'delete.{kind}.id names its column "{settings.id}"' if is_named else "it should have a header"
        raise InputError(
            f"{file.url} is empty, though {why}. Its export may have failed.\n"
            "Export it again. A list with no requests has its header and no rows."
        )
    if isinstance(settings.id, str) and table.names:
        find_role(file.url, table, "id", settings.id)  # also where there is no row, as a lone ID would be the header
    elif isinstance(table, DelimitedTable) and not table.header and settings.separator == "auto":
        lines = [line.strip() for line in table.file.head(HEAD_LINES) if line.strip()]
        grouped = [line for line in lines if _ONE_NUMBER.fullmatch(line)]
        if len(table.names) > 1 and grouped and all(line in grouped or line.isdecimal() for line in lines):
            raise InputError(
                f'{file.url}: "{grouped[0]}" may be one number, or several columns.\n'
                f"Write the IDs with digits alone. If they are columns, set delete.{kind}.separator."
            )
