"""What is measured of a relation's rows, and the bounds that each measure must keep."""

from typing import NamedTuple

from graphmill.config.edges import Relation
from graphmill.config.validation import Validation
from graphmill.ingest.read.rules import UNLEARNT
from graphmill.store.outputs import RowCounts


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


def measure_rows(counts: RowCounts, settings: Validation, relation: Relation | None) -> list[Measure]:
    """Clicks have no `relation`."""
    limit, accepted = settings.max_rejected_fraction, counts.accepted
    if relation and not relation.learn:  # it may well hold nothing but dislikes
        accepted += sum(counts.dropped.get(reason, 0) for reason in UNLEARNT)
    measures = [Measure("accepted_rows", accepted, 1, None, "At least one row is accepted")]
    for name, (what, endings) in _SHARES.items():
        if name == "bad_weight_share" and not relation:
            continue
        rows = sum(count for reason, count in counts.rejected.items() if reason.endswith(endings))
        rule = f"At most {limit * 100:g}% of the rows {what}"
        measures.append(Measure(name, rows / max(counts.read, 1), None, limit, rule))
    return measures
