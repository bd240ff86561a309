"""What is measured of a relation's rows, and the bounds that each measure must keep."""

from typing import NamedTuple

from graphmill.config.validation import Validation
from graphmill.store.outputs import RowCounts

VOLUME = "newest_day_rows"


class Measure(NamedTuple):
    name: str
    value: float
    low: float | None
    high: float | None
    rule: str

    @property
    def holds(self) -> bool:
        return (self.low is None or self.value >= self.low) and (self.high is None or self.value <= self.high)


# For each measure: the rows that it counts, and the endings of their reject reasons.
_SHARES = {
    "null_id_share": ("have an empty ID", ("_missing",)),
    "id_range_share": (
        "have an ID outside its type's range",
        ("_not_integer", "src_negative", "dst_negative", "_above_max_id"),
    ),
    "bad_weight_share": (
        "have a weight that is negative or not a finite number",
        ("weight_not_number", "weight_infinite", "weight_negative"),
    ),
    "rejected_share": ("are rejected, for whatever reason", ("",)),
}


def measure_rows(counts: RowCounts, settings: Validation, usual_rows: list[int], has_weights: bool) -> list[Measure]:
    limit = settings.max_rejected_fraction
    measures = [Measure("accepted_rows", counts.accepted, 1, None, "At least one row is accepted")]
    for name, (what, endings) in _SHARES.items():
        if name == "bad_weight_share" and not has_weights:
            continue
        rows = sum(count for reason, count in counts.rejected.items() if reason.endswith(endings))
        rule = f"At most {limit * 100:g}% of the rows {what}"
        measures.append(Measure(name, rows / max(counts.read, 1), None, limit, rule))
    if settings.max_volume_change and counts.newest is not None and usual_rows:
        # The newest partition alone: in a long window, half a day is a small change.
        usual = nearest_usual(counts.newest, usual_rows)
        low, high = (usual * (1 + sign * settings.max_volume_change) for sign in (-1, 1))
        rule = f"The newest day's rows are within {settings.max_volume_change * 100:g}% of the usual {usual:,}"
        measures.append(Measure(VOLUME, counts.newest, max(low, 0), high, rule))
    return measures


def nearest_usual(rows: int, usual_rows: list[int]) -> int:
    return min(usual_rows, key=lambda usual: abs(rows - usual) / max(usual, 1))
