"""The `validation` section: which bad rows a run tolerates."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from graphmill.config.base import OneOrMore, Section

RejectReason = Literal[
    "src_missing",
    "dst_missing",
    "src_not_integer",
    "dst_not_integer",
    "user_not_integer",
    "src_negative",
    "dst_negative",
    "src_above_max_id",
    "dst_above_max_id",
    "weight_not_number",
    "weight_infinite",
    "weight_negative",
    "unknown_event",
    "edge_type_missing",
    "bad_time",
    "future_time",
    "bad_order",
    "bad_condition",
    "wrong_column_count",
    "bad_quotes",
    "repeated_header",
    "bad_json",
]

FindingName = Literal[
    "two_spellings",
    "damaged_ids",
    "placeholder_ids",
    "odd_row",
    "unclear_columns",
    "future_times",
    "all_dropped",
    "unmatched_ids",
    "deleted_spelling",
    "mass_deletion",
    "unmatched_rules",
]


class Validation(Section):
    #: The share of each relation's rows that may be rejected without stopping the run.
    max_rejected_fraction: float = Field(0.0, ge=0, le=1)
    #: The share by which the day's row count may differ from the usual count. Unset, the limits follow the recent
    #: days. `false` turns every gate on size off.
    max_volume_change: PositiveFloat | Literal[False] | None = None
    #: Reject reasons that you expect. Such rows are dropped and counted, and do not stop the run.
    drop: Annotated[list[RejectReason], OneOrMore] = []
    #: Findings that would stop the run, and that you know to be harmless. Each stop names its own.
    accept: Annotated[list[FindingName], OneOrMore] = []
