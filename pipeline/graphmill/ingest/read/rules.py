"""The rules for a row of edges or clicks. `run`, `check` and `inspect` all go by these."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.ingest.read.cells import NUMBER
from graphmill.ingest.read.integers import parse_integers

# Rows with these reasons are always counted as dropped, and never rejected.
ZERO_WEIGHT, DISLIKED = "zero_weight", "disliked"
NEGATIVE_WEIGHT = "weight_negative"
# No model learns from a row that is dropped for one of these, but the lists heed it.
UNLEARNT = ZERO_WEIGHT, DISLIKED, NEGATIVE_WEIGHT

_INFINITY = r"(?i)^[-+]?inf(inity)?$"


class IdRule(NamedTuple):
    integer: bool = False
    max_id: int | None = None


def classify_rows(batch: pa.RecordBatch, ids: Mapping[str, IdRule]) -> pa.RecordBatch:
    """Add each row's `reason` to be rejected or dropped, null if there is none, and the `value` at fault.

    `ids` has a rule for `src` and `dst`, or is empty. Integer IDs become int64, so that 07 and 7 are one
    node, and `weight` becomes a number, multiplied by any `factor`.
    """
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    numbers = {role: parse_integers(columns[role]) for role, rule in ids.items() if rule.integer}
    has_weights = "weight" in columns and columns["weight"].null_count < len(batch)
    weights = _parse_weights(columns["weight"]) if has_weights else pa.array(np.ones(len(batch)))
    product = pc.multiply(weights, columns["factor"]) if "factor" in columns else weights
    reasons, values = columns["problem"], columns["text"]
    for reason, is_broken, shown in _violations(columns, ids, numbers, weights, product):
        if pc.any(is_broken).as_py():
            first = pc.and_(is_broken.fill_null(False), reasons.is_null())
            cells = [columns[role].fill_null("") for role in shown if role in columns] or [""]
            reasons = pc.if_else(first, reason, reasons)
            values = pc.if_else(first, pc.binary_join_element_wise(*cells, ","), values)
    return pa.record_batch(columns | numbers | {"weight": product, "reason": reasons, "value": values})


def _violations(
    columns: Mapping[str, pa.Array],
    ids: Mapping[str, IdRule],
    numbers: Mapping[str, pa.Array],
    weights: pa.Array,
    product: pa.Array,
) -> Iterator[tuple[str, pa.Array, list[str]]]:
    """Each reason, the rows that have it, and the columns that show it. A row's first reason wins."""
    bounded = {role: numbers[role] for role in numbers if ids[role].max_id is not None}
    for role in ids:
        yield f"{role}_missing", columns[role].is_null(), list(ids)
    if "edge_type" in columns:
        yield "edge_type_missing", columns["edge_type"].is_null(), ["src", "dst"]
    for role in numbers:
        yield f"{role}_not_integer", numbers[role].is_null(), [role]
    for role in bounded:
        yield f"{role}_negative", pc.less(numbers[role], 0), [role]
    for role in bounded:
        yield f"{role}_above_max_id", pc.greater(numbers[role], ids[role].max_id), [role]
    yield "weight_not_number", weights.is_null(), ["weight"]
    yield "weight_infinite", pc.is_inf(weights), ["weight"]
    if "factor" in columns:
        yield DISLIKED, pc.less(columns["factor"], 0), ["event"]
    yield NEGATIVE_WEIGHT, pc.less(weights, 0), ["weight"]
    yield "unknown_event", product.is_null(), ["event"]
    yield ZERO_WEIGHT, pc.equal(product, 0), ["weight"]


def _parse_weights(texts: pa.Array) -> pa.Array:
    """An empty cell weighs 1, and what is no number becomes null."""
    texts = texts.fill_null("1")
    if not pc.all(pc.ascii_is_decimal(texts)).as_py():
        is_number = pc.match_substring_regex(texts, f"{NUMBER}|{_INFINITY}")
        texts = pc.if_else(is_number, pc.ascii_ltrim(texts, "+"), None)
    return texts.cast(pa.float64())
