"""The error messages for input that fails validation."""

from collections.abc import Collection

import pyarrow as pa

from graphmill.config.edges import Relation
from graphmill.config.schema import Config
from graphmill.errors import printable
from graphmill.ingest.audit import Audit, BadRow
from graphmill.ingest.read.diagnostics import MALFORMED, diagnose
from graphmill.ingest.read.integers import is_rounded
from graphmill.ingest.sources import FUTURE_TIME, RunInput
from graphmill.store.outputs import RowCounts

# These mean that the file is parsed wrongly, so the message does not suggest dropping the rows.
_PARSE_ERRORS = (*MALFORMED, "bad_json")


def explain_failure(inputs: RunInput, audit: Audit, relation: str, failed: Collection[str]) -> list[str]:
    """Say why a relation's rows stop the run, given the measures that are out of bounds. Empty if they do not."""
    counts = audit.counts(inputs)[relation]
    if "rejected_share" in failed:
        lines = _explain_rejections(inputs, audit, relation, counts)
        if expected := [reason for reason in counts.rejected if reason not in _PARSE_ERRORS]:
            reasons = ", ".join([*inputs.config.validation.drop, *expected])
            lines.append(f"If such rows are expected, drop and count them with validation.drop: [{reasons}]")
        return [*lines, "Or allow some bad rows with validation.max_rejected_fraction."]
    if "accepted_rows" in failed:
        return _explain_rejections(inputs, audit, relation, counts) + _explain_empty(inputs.config, relation, counts)
    return []


def _explain_rejections(inputs: RunInput, audit: Audit, relation: str, counts: RowCounts) -> list[str]:
    config, lines = inputs.config, []
    tables = {source.origin.number: source.split.table for source in inputs.sources}
    for reason, rows in sorted(counts.rejected.items(), key=lambda item: -item[1]):
        examples = audit.examples[relation][reason]
        fault, fix = _describe(config, relation, reason, examples)
        verb = "has" if rows == 1 else "have"
        lines.append(f"{rows:,} of {counts.read:,} rows in {config.title_of(relation)} {verb} {fault}")
        fixes = []
        for each in examples:
            url, value, differs = inputs.origins[each.origin].url, each.value or "", ""
            if reason in MALFORMED:
                differs, fix = diagnose(tables.get(each.origin), each.line or 0, value, f"{config.key_of(relation)}.")
            place = f"{url} line {each.line}" if each.line else url
            lines.append(f"  {place}: {printable(value[:200])}" + f"  ({differs})" * bool(differs))
            fixes.append(fix)
        lines.append(fixes[0])
    return lines


def _explain_empty(config: Config, relation: str, counts: RowCounts) -> list[str]:
    dropped = "".join(f", {rows:,} dropped ({reason})" for reason, rows in counts.dropped.items())
    return [
        f"{config.title_of(relation)} has no usable rows: {counts.read:,} read{dropped}",
        *(f"  {path}" for path in config.inputs[relation].path),
        "Every input needs at least one. Check the path, any where, and the job that writes it.",
        *["If the times are right, keep them with validation.accept: [future_times]"] * (FUTURE_TIME in counts.dropped),
    ]


def _describe(config: Config, relation: str, reason: str, examples: list[BadRow]) -> tuple[str, str]:
    """Return what the rows have, and what to do about it."""
    role, _, fault = reason.partition("_")
    settings, key = config.inputs[relation], config.key_of(relation)
    if role in ("src", "dst"):
        if isinstance(settings, Relation):
            kind = settings.src_type if role == "src" else settings.dst_type
        else:
            kind, role = settings.item_type, settings.owners[0] if role == "src" else "item"
        limit = f"max_id.{kind}" if isinstance(config.max_id, dict) else "max_id"
        if fault == "not_integer" and is_rounded(pa.array([examples[0].value], pa.string()))[0].as_py():
            return (
                f'an ID of type "{kind}" that has lost digits as a float',
                "Export the column again as integers or text, without passing it through a spreadsheet.",
            )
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
        "wrong_column_count": ("the wrong number of columns", ""),
        "bad_quotes": ("a quote that is not closed properly", ""),
        "bad_time": ("a time that cannot be read", f"Fix the lines, or set {key}.time_format."),
        "bad_order": ("an order that is not a number", f"Fix the lines, or check the column in {key}.order."),
        "bad_condition": (
            "no number or date where a range needs one",
            f"Fix the lines, or check the columns in {key}.where.",
        ),
        "user_not_integer": ("a user that is not a 64-bit integer", "If users are text, set id_type: {user: string}."),
        "unknown_event": (
            "an event that has no weight",
            f"Add it to {key}.event_weights, with 0 to learn nothing from it.",
        ),
        "edge_type_missing": ("an empty edge type", f"Fill it in, or check the column in {key}.edge_type."),
        "repeated_header": ("the header again, as when files are joined", "Remove the lines, or list the files."),
    }.get(reason, (f"a fault: {reason.replace('_', ' ')}", "Fix the lines."))
