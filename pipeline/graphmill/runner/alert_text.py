"""Fitting an alert to a service. Apprise knows each one's limits, but by default sends what is too long as it is."""

from bisect import bisect_left
from typing import Any

_CAUSE_LENGTH = 1200  # where a service takes more, the report has the rest
_JOINT = 16  # what Apprise may put between a title and a body that share one limit, such as HTML's tags


def fit_alert(service: Any, title: str, cause: str, live: str, report: str) -> tuple[str, str]:
    """Return the title and the body. The link to the report is last to go, before it the title, and first the cause."""
    from apprise.conversion import convert_between

    shares_limit = service.title_maxlen <= 0 or service.overflow_amalgamate_title
    title = _cut(title, service.title_maxlen) if service.title_maxlen > 0 else title

    def compose(length: int) -> tuple[str, str]:
        """With at most so many characters beside the link."""
        room = length - len(title) - len(live)
        lines = [_cut(cause, room), live, report] if room >= 0 else [report]
        body = "\n".join(line for line in lines if line)
        return _cut(title, length), " ".join(body.split()) if service.body_max_line_count else body

    def is_too_long(length: int) -> bool:
        heading, body = compose(length)
        # Escaping for HTML or Markdown makes the text longer.
        text = heading + body if shares_limit else body
        sent = convert_between("text", service.resolve_format("text"), text)  # type: ignore[no-untyped-call]
        return bool(len(sent) + _JOINT > service.body_maxlen)

    if report and is_too_long(0):  # half a link is of no use
        return fit_alert(service, title, cause, live, "")
    lengths = range(len(title) + len(live) + _CAUSE_LENGTH + 1)
    return compose(max(0, bisect_left(lengths, True, key=is_too_long) - 1))


def _cut(text: str, length: int) -> str:
    """Cut out the middle, since a cause begins with what is wrong and ends with the fix."""
    if len(text) <= length:
        return text
    if (kept := length - len(" ... ")) <= 0:
        return ""
    return f"{text[: kept - kept // 3]} ... {text[len(text) - kept // 3 :]}"
