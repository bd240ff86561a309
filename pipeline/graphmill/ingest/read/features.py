"""The cells of a feature file, as tokens and values. The first bad cell is an error."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.features import FeatureColumn
from graphmill.errors import InputError
from graphmill.ingest.read.cells import NUMBER
from graphmill.ingest.read.ids import raise_on_first
from graphmill.ingest.read.roles import is_text
from graphmill.ingest.read.splits import Split
from graphmill.ingest.read.text import text_tokens

# The brackets and quotes of a list that was saved as text separate its entries too.
_BETWEEN = r"""(?:[\s,|\[\]"]|\B'|'\B)+"""
_ROWS_AT_ONCE = 4096  # of vectors that may be long


def read_features(
    split: Split, batch: pa.RecordBatch, columns: Sequence[FeatureColumn]
) -> Iterator[tuple[FeatureColumn, pa.RecordBatch]]:
    """Yield what `read_feature` makes of each column, for a bounded number of rows at a time."""
    for start in range(0, len(batch), _ROWS_AT_ONCE):
        for column in columns:
            yield column, read_feature(split, batch.slice(start, _ROWS_AT_ONCE), column)


def read_feature(split: Split, batch: pa.RecordBatch, column: FeatureColumn) -> pa.RecordBatch:
    """Return `id`, `tokens` and `values` for each row that has the feature. A dense vector has one, empty token."""
    entries, parents = _entries(split, batch[column.role], column)
    if column.kind == "text":
        entries, places = text_tokens(entries.cast(pa.string()))
        parents = parents[places]

    def require(good: pa.Array, rule: str) -> None:
        bad = np.zeros(len(batch), bool)
        bad[parents[~good.fill_null(False).to_numpy(zero_copy_only=False)]] = True
        raise_on_first(split, batch, pa.array(bad), column.role, f"in column {column.column} {rule}")

    tokens, values = entries, pa.array(np.ones(len(entries), np.float32))
    if column.kind == "sparse":
        pairs = pc.extract_regex(entries.cast(pa.string()), r"^(?P<token>.+):(?P<value>[^:]+)$")
        require(pairs.is_valid(), "is not category:weight pairs, as sparse asks")
        tokens, entries = pc.struct_field(pairs, "token"), pc.struct_field(pairs, "value")
    if column.kind in ("sparse", "dense"):
        if is_text(entries.type):
            entries = entries.cast(pa.string())
            require(pc.match_substring_regex(entries, NUMBER), "holds something that is not a number")
        values = entries.cast(pa.float64(), safe=False).cast(pa.float32())
        require(pc.is_finite(values), "holds a number that is not finite as a 32-bit float")
    rows, starts = np.unique(parents, return_index=True)
    offsets = np.append(starts, len(parents)).astype(np.int32)
    if column.kind == "dense":
        token_lists = pa.ListArray.from_arrays(np.arange(len(rows) + 1), pa.array([""]).take(np.zeros_like(rows)))
    else:
        token_lists = pa.ListArray.from_arrays(offsets, tokens.cast(pa.string()))
    lists = {"tokens": token_lists, "values": pa.ListArray.from_arrays(offsets, values)}
    return pa.record_batch({"line": batch["line"].take(rows), "id": batch["id"].take(rows), **lists})


def _entries(split: Split, cells: pa.Array, column: FeatureColumn) -> tuple[pa.Array, np.ndarray]:
    """Every cell's entries end to end, and the row of each."""
    if not pa.types.is_nested(cells.type):
        if column.kind in ("slots", "text"):
            return cells.drop_null(), pc.indices_nonzero(cells.is_valid()).to_numpy().astype(np.int64)
        if column.kind == "dense":
            cells = _lone_numbers(cells, split)
        lists = pc.split_pattern_regex(cells, _BETWEEN)
        entries = lists.flatten()
        filled = pc.not_equal(entries, "")
        return entries.filter(filled), pc.list_parent_indices(lists).filter(filled).to_numpy()
    if not hasattr(cells.type, "value_type") or pa.types.is_nested(cells.type.value_type):
        raise InputError(
            f"{split.file.url}: the feature column {column.column} has the type {cells.type}.\n"
            "Store it as text, numbers, or a list of either."
        )
    entries = cells.flatten()
    parents = np.repeat(np.arange(len(cells)), pc.list_value_length(cells).fill_null(0).to_numpy())
    if column.kind == "dense":
        return entries, parents
    return entries.drop_null(), parents[entries.is_valid().to_numpy(zero_copy_only=False)]


def _lone_numbers(cells: pa.Array, split: Split) -> pa.Array:
    """A cell's one value as a plain number. NaN is how pandas writes a missing one."""
    if split.decimal == "," or (split.decimal == "auto" and split.table.facts().get("separator") == ";"):
        cells = pc.replace_substring_regex(cells, r"^([-+]?\d+),(\d+)$", r"\1.\2")
    for word, number in (("true", "1"), ("false", "0"), ("nan", "")):
        cells = pc.replace_substring_regex(cells, f"(?i)^{word}$", number)
    return cells
