"""The gate on the size of the input."""

from graphmill.ingest.measures import nearest_usual
from graphmill.store.outputs import RowCounts
from graphmill.store.run import Run


def explain_volume(run: Run, relation: str, counts: RowCounts) -> list[str]:
    rows, limit = counts.newest or 0, run.config.validation.max_volume_change
    usual = nearest_usual(rows, run.plan.usual_rows[relation])
    return [
        f"{run.config.title_of(relation)} has {rows:,} rows for {run.plan.date}, where {usual:,} are usual: "
        f"a change of {rows / max(usual, 1) - 1:+.0%}, and validation.max_volume_change is {limit:g}",
        "If the day is incomplete or doubled, fix it and run again. If it is right, run again with "
        '--accept-volume "the reason", or with the trigger parameter accept_volume.',
    ]
