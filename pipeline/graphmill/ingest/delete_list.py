"""Reading one file of a delete list. A request holds for good, so nothing in such a file is guessed."""

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.lists import NodeList
from graphmill.errors import InputError
from graphmill.ingest.read.delimited import DelimitedTable
from graphmill.ingest.read.files import open_table
from graphmill.ingest.read.ids import plan_node_list, read_listed
from graphmill.ingest.read.integers import is_rounded
from graphmill.ingest.read.roles import find_role
from graphmill.ingest.read.table import HEAD_LINES
from graphmill.ingest.spelling import GROUPED_NUMBER
from graphmill.store.inputs import InputFile

_JSON_ENDINGS = (".jsonl", ".ndjson", ".json")


def read_delete_list(file: InputFile, kind: str, settings: NodeList, integer: bool) -> pa.Array:
    """The distinct IDs, as text. The first bad line is an error."""
    # A header that is taken for an ID deletes nothing or is refused. An ID taken for a header stays published.
    certain = {"header": isinstance(settings.id, str), "skip_rows": 0}
    settings = settings.model_copy(update={key: certain[key] for key in certain if getattr(settings, key) == "auto"})
    _check_layout(file, kind, settings)
    splits = plan_node_list([file], "delete", kind, settings)
    batches = (batch["id"].cast(pa.string()) for split in splits for batch in read_listed(split, integer))
    ids = pa.chunked_array(batches, pa.string()).unique()
    floats = ids.filter(pc.match_substring_regex(ids, r"[.+]"))  # without either, `12e45` is more likely a hash
    for rounded in floats.filter(is_rounded(floats))[:1].to_pylist():
        raise InputError(
            f'{file.url}: "{rounded}" has lost digits as a float, so the ID that it stands for would not be deleted.\n'
            "Export the list again as integers or text, without passing it through a spreadsheet."
        )
    return ids


def _check_layout(file: InputFile, kind: str, settings: NodeList) -> None:
    table = open_table(file, settings, {"id": settings.id or 0})
    if isinstance(settings.id, str) and table.names:
        find_role(file.url, table, "id", settings.id)  # also where there is no row, as a lone ID would be the header
    elif isinstance(settings.id, str) and settings.format != "jsonl" and not file.url.endswith(_JSON_ENDINGS):
        raise InputError(
            f'{file.url} is empty, though delete.{kind}.id names its column "{settings.id}". Its export may have '
            "failed.\nExport it again. A list with no requests has its header and no rows."
        )
    elif isinstance(table, DelimitedTable) and not table.header and settings.separator == "auto":
        lines = [line.strip() for line in table.file.head(HEAD_LINES) if line.strip()]
        grouped = [line for line in lines if GROUPED_NUMBER.fullmatch(line)]
        if len(table.names) > 1 and grouped and all(line in grouped or line.isdecimal() for line in lines):
            raise InputError(
                f'{file.url}: "{grouped[0]}" may be one number with its thousands marked, or several columns.\n'
                f"Write the IDs with digits alone. If they are columns, set delete.{kind}.separator."
            )
