"""Files that list nodes by ID, in which the first bad line is an error."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.files import FileOptions
from graphmill.config.lists import NodeList
from graphmill.errors import InputError
from graphmill.ingest.read.integers import parse_integers
from graphmill.ingest.read.splits import WHOLE_FILE, Split, plan_splits, read_split
from graphmill.ingest.read.table import Columns, shorten
from graphmill.store.inputs import InputFile


def plan_listed(files: list[InputFile], options: FileOptions, columns: Columns) -> Iterator[Split]:
    """Yield one split for each file that has rows."""
    for file in files:
        yield from plan_splits(file, options, columns, WHOLE_FILE).splits


def plan_node_list(files: list[InputFile], section: str, kind: str, settings: NodeList) -> Iterator[Split]:
    """Like `plan_listed`, for a type in the config's `nodes` or `delete` section."""
    key = f"{section}.{kind}"
    for split in plan_listed(files, settings, {"id": settings.id or 0}):
        if settings.id is None and len(split.table.names) > 1:
            raise InputError(
                f"{split.file.url} has {len(split.table.names)} columns, and {key} does not say which is the ID.\n"
                f"Set {key}.id, or {key}.format: lines if each whole line is one ID."
            )
        yield split


def read_listed(split: Split, integer: bool, max_id: int | None = None) -> Iterator[pa.RecordBatch]:
    """Yield the split's batches, with the role `id` in canonical form. The first bad line is an error."""
    for batch in read_split(split):
        untested = pc.equal(batch["problem"], "bad_condition").fill_null(False)
        raise_on_first(split, batch, untested, "text", "has no number or date where a range under `where` needs one")
        raise_on_first(split, batch, batch["problem"].is_valid(), "text", "cannot be read as a row")
        raise_on_first(split, batch, batch["id"].is_null(), "id", "has no ID")
        yield with_integer_ids(split, batch, max_id) if integer else batch


def with_integer_ids(split: Split, batch: pa.RecordBatch, max_id: int | None = None) -> pa.RecordBatch:
    """Give each `id` the one spelling of its integer. The first that is none is an error."""
    numbers = parse_integers(batch["id"])
    raise_on_first(split, batch, numbers.is_null(), "id", "is not an integer of 64 bits, with all its digits")
    if max_id is not None:
        outside = pc.or_(pc.less(numbers, 0), pc.greater(numbers, max_id))
        raise_on_first(split, batch, outside, "id", f"is not between 0 and {max_id}")
    return batch.set_column(batch.schema.get_field_index("id"), "id", numbers.cast(pa.string()))


def raise_on_first(split: Split, batch: pa.RecordBatch, bad: pa.Array, column: str, rule: str) -> None:
    """Raise an error for the first `bad` row, if there is one."""
    for row in batch.filter(bad)[:1].to_pylist():
        raise InputError(
            f"{split.file.url} line {row['line']}: {shorten(str(row[column] or ''), 200)!r} {rule}.\n"
            "Fix the line, or set header: true if it is one."
        )
