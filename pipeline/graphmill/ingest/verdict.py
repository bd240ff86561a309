"""The message for input that did not pass."""

from graphmill.config.edges import Relation
from graphmill.config.schema import Config
from graphmill.ingest.measures import nearest_usual
from graphmill.ingest.rows import Rejection
from graphmill.store.outputs import RowCounts
from graphmill.store.run import Run

_SHOWN = 3


def explain_rejections(config: Config, relation: str, counts: RowCounts, examples: list[Rejection]) -> list[str]:
    lines = []
    for reason, rows in sorted(counts.rejected.items(), key=lambda item: -item[1]):
        fault, fix = _describe(config, relation, reason)
        verb = "has" if rows == 1 else "have"
        lines.append(f"{rows:,} of {counts.read:,} rows in {config.title_of(relation)} {verb} {fault}")
        own = [each for each in examples if (each.relation, each.reason) == (relation, reason)]
        for each in sorted(own, key=lambda each: (each.file, each.line or 0))[:_SHOWN]:
            place = f"{each.file} line {each.line}" if each.line else each.file
            lines.append(f"  {place}: {_printable(each.value or '')}")
        lines.append(fix)
    return lines


def explain_empty(config: Config, relation: str, counts: RowCounts) -> list[str]:
    dropped = "".join(f", {rows:,} dropped ({reason})" for reason, rows in counts.dropped.items())
    return [
        f"{config.title_of(relation)} has no usable rows: {counts.read:,} read{dropped}",
        *(f"  {path}" for path in config.inputs[relation].path),
        "Every input needs at least one. Check the path, any where, and the job that writes it.",
    ]


def explain_volume(run: Run, relation: str, counts: RowCounts) -> list[str]:
    rows, limit = counts.newest or 0, run.config.validation.max_volume_change
    usual = nearest_usual(rows, run.plan.usual_rows[relation])
    return [
        f"{run.config.title_of(relation)} has {rows:,} rows for {run.plan.date}, where {usual:,} are usual: "
        f"a change of {rows / max(usual, 1) - 1:+.0%}, and validation.max_volume_change is {limit:g}",
        "If the day is incomplete or doubled, mend it and run again. If it is right, run again with "
        '--accept-volume "the reason", or with the trigger parameter accept_volume.',
    ]


def _printable(value: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in value[:200])


def _describe(config: Config, relation: str, reason: str) -> tuple[str, str]:
    """Return what the rows have, and what to do about it."""
    role, _, fault = reason.partition("_")
    settings, key = config.inputs[relation], config.key_of(relation)
    if role in ("src", "dst"):
        if isinstance(settings, Relation):
            kind = settings.src_type if role == "src" else settings.dst_type
        else:
            kind, role = settings.item_type, settings.owners[0] if role == "src" else "item"
        limit = f"max_id.{kind}" if isinstance(config.max_id, dict) else "max_id"
        return {
            "missing": (f"an empty {role} ID", f"Fill it in, or check the column in {key}.{role}."),
            "not_integer": (
                f'an ID of type "{kind}" that is not a 64-bit integer',
                f"If these IDs are text, set id_type: {{{kind}: string}} and no max_id for the type. "
                f"If the line is a header, set {key}.header: true.",
            ),
            "negative": (
                f'a negative ID of type "{kind}"',
                f"IDs run from 0 to {limit}. Remove it to allow these.",
            ),
            "above_max_id": (
                f'an ID of type "{kind}" above max_id ({config.max_id_of(kind)})',
                f"Raise {limit} or remove it.",
            ),
        }[fault]
    if role == "weight":
        what = {"not_number": "not a number"}.get(fault, fault)
        return (
            f"a weight that is {what}",
            f"A weight is finite, and 0 or more. Check the column in {key}.weight.",
        )
    return {
        "wrong_column_count": ("the wrong number of columns", f"Mend the lines, or set {key}.separator."),
        "bad_time": ("a time that cannot be read", f"Mend the lines, or set {key}.time_format."),
        "bad_order": ("an order that is not a number", f"Mend the lines, or check the column in {key}.order."),
        "user_not_integer": ("a user that is not a 64-bit integer", "If users are text, set id_type: {user: string}."),
        "unknown_event": ("an event that has no weight", f"Add it to {key}.event_weights, with 0 to drop its rows."),
        "repeated_header": ("the header again, as when files are joined", "Remove the lines, or list the files."),
    }.get(reason, (f"a fault: {reason.replace('_', ' ')}", "Mend the lines."))
