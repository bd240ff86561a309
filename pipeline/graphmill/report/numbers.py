"""Numbers as the page writes them. One that is missing is a dash."""

import datetime as dt
import math
from typing import Any

DASH = "\N{EN DASH}"
_MINUS = "\N{MINUS SIGN}"


def number_at(document: Any, *keys: str) -> float | None:
    """The finite number under these keys, or None: an earlier version's JSON can have any shape."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, int | float) and math.isfinite(document) else None


def amount(value: Any) -> str:
    """A whole number in full, and any other to four significant digits."""
    if (found := number_at(value)) is None:
        return DASH
    return f"{found:,.0f}" if found == int(found) or abs(found) >= 1000 else f"{found:.4g}"


def score(value: Any) -> str:
    return DASH if (found := number_at(value)) is None else f"{found:.3f}"


def short(value: float) -> str:
    """For an axis, where there is room for about five characters."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"


def percent(share: float) -> str:
    """Never rounds a few rows down to none, or nearly all of them up to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def change(now: float | None, before: float | None) -> str:
    if now is None or not before:
        return ""
    if now == before:
        return "no change"
    share = percent(abs(now / before - 1))
    if bound := {"<": "less than", ">": "more than"}.get(share[0]):
        return f"{'up' if now > before else 'down'} {bound} {share[1:]}"
    return f"{'+' if now > before else _MINUS}{share}"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def when(time: dt.datetime) -> str:
    return f"{time.astimezone(dt.UTC):%Y-%m-%d %H:%M} UTC"


def clipped(text: object, most: int = 48) -> str:
    """An ID can be as long as a URL, and the page holds many. Its end often tells it from the others."""
    whole = str(text)
    return (
        whole if len(whole) <= most else f"{whole[: most // 2]}\N{HORIZONTAL ELLIPSIS}{whole[1 + most // 2 - most :]}"
    )
