"""Weights with decimal commas or thousands separators, rewritten as plain numbers. Other text is left as it is."""

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.errors import InputError

_SPACED = r"[ '\x{a0}\x{202f}\x{2019}]"


def _number(decimal: str, group: str) -> str:
    whole = rf"(\d*|[1-9]\d{{0,2}}(([{group}]|{_SPACED})\d{{3}})+)"
    return rf"^[-+]?{whole}([{decimal}]\d+)?([eE][-+]?\d+)?$"


_WRITTEN_WITH = {".": _number(".", ","), ",": _number(",", ".")}


def guess_decimal(values: pa.Array) -> str:
    """Return the one decimal mark that the values show, or "auto" if they show none or both."""
    point, comma = (pc.match_substring_regex(values, _WRITTEN_WITH[mark]) for mark in ".,")
    shows_point, shows_comma = pc.any(pc.and_not(point, comma)), pc.any(pc.and_not(comma, point))
    if shows_point.as_py() == shows_comma.as_py():
        return "auto"
    return "." if shows_point.as_py() else ","


def normalise_weights(values: pa.Array, decimal: str, url: str, lines: pa.Array, what: str = "weight") -> pa.Array:
    data = values.buffers()[2].to_pybytes() if values.buffers()[2] else b""
    if not data.translate(None, b"0123456789-+eE" + (b"" if decimal == "," else b".")):
        return values
    point, comma = (pc.match_substring_regex(values, _WRITTEN_WITH[mark]) for mark in ".,")
    if decimal == "auto":
        ambiguous = pc.and_(pc.and_(point, comma), pc.match_substring(values, ","))
        if (at := pc.index(ambiguous, True).as_py()) >= 0:
            raise InputError(
                f'{url} line {lines[at]}: the comma in the {what} "{values[at]}" may mark decimals or '
                'thousands.\nSet decimal: "," for the first or decimal: "." for the second.'
            )
        comma = pc.and_not(comma, point)
    plain = values
    if decimal != ",":
        plain = pc.if_else(point, pc.replace_substring_regex(values, f",|{_SPACED}", ""), plain)
    if decimal != ".":
        ungrouped = pc.replace_substring_regex(values, rf"\.|{_SPACED}", "")
        plain = pc.if_else(comma, pc.replace_substring(ungrouped, ",", "."), plain)
    return plain
