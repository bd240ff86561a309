"""Signs that input which passes every rule would still give a wrong result."""

from collections.abc import Iterable
from typing import NamedTuple

from graphmill.config.validation import FindingName, Validation

_SHOWN = 5


class Finding(NamedTuple):
    name: FindingName
    message: str  # the file, the value and the fix


def last_few(findings: Iterable[Finding]) -> list[Finding]:
    """Keep the last few of each name, which are about the newest files, and say how many more there are."""
    by_name: dict[FindingName, list[Finding]] = {}
    for finding in findings:
        by_name.setdefault(finding.name, []).append(finding)
    kept = []
    for name, alike in by_name.items():
        kept += alike[-_SHOWN:]
        if len(alike) > _SHOWN:
            kept.append(Finding(name, f"There are {len(alike) - _SHOWN:,} more like these."))
    return kept


def explain_findings(findings: Iterable[Finding], settings: Validation) -> list[str]:
    """The lines of the error for those that are not accepted. Empty if the run may go on."""
    stopping = [finding for finding in findings if finding.name not in settings.accept]
    if not stopping:
        return []
    names = ", ".join(dict.fromkeys([*settings.accept, *(finding.name for finding in stopping)]))
    return [
        *(f"{finding.message} ({finding.name})" for finding in stopping),
        f"If the input is right as it is, say so with validation.accept: [{names}]",
    ]
