"""The other system's settings, and whether each was mapped, not needed or unsupported."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from graphmill.errors import InputError, suggest

Value = TypeVar("Value")
Outcome = Literal["mapped", "not needed", "unsupported"]

_KINDS: dict[Any, str] = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


class Finding(NamedTuple):
    setting: str
    outcome: Outcome
    detail: str


@dataclass(frozen=True)
class Imported:
    document: dict[str, Any]  # the config, as it is to be written
    findings: list[Finding]
    warnings: list[str]


def typo_hint(wanted: str, given: Iterable[str]) -> str:
    """The fix for a setting that is missing: suggest a given one with a similar name, if there is one."""
    near = get_close_matches(wanted, [name for name in given if name != wanted], n=1, cutoff=0.85)
    return f'Is "{near[0]}" meant to be it?' if near else "Add it."


class MappingLog:
    """Holds the settings that were given. Any that has no outcome at the end is reported as unknown."""

    def __init__(self, source: str, given: Mapping[str, Any]) -> None:
        self.source, self.given = source, given
        self.warnings: list[str] = []
        self._findings: dict[str, Finding] = {}
        self._known: set[str] = set()

    def get(self, setting: str, kind: type[Value], default: Value) -> Value:
        found = self.find(setting, kind)
        return default if found is None else found

    def find(self, setting: str, kind: type[Value]) -> Value | None:
        return self._parse(setting, kind, _KINDS[kind])

    def numbers(self, setting: str) -> list[int]:
        """From a list, or from text with commas."""
        kind: Any = Annotated[list[int], BeforeValidator(lambda v: v if isinstance(v, list) else str(v).split(","))]
        return self._parse(setting, kind, "a list of whole numbers") or []

    def require(self, setting: str, purpose: str) -> str:
        if value := self.find(setting, str):
            return value
        raise InputError(f"{self.source}: {setting} is missing, and {purpose}. {typo_hint(setting, self.given)}")

    def mapped(self, setting: str, detail: str) -> None:
        self._record([setting], "mapped", detail)

    def not_needed(self, settings: Iterable[str], why: str) -> None:
        self._record(settings, "not needed", why)

    def unsupported(self, settings: Iterable[str], instead: str) -> None:
        self._record(settings, "unsupported", instead)

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def close(self, document: dict[str, Any], short: Callable[[str], str] = str) -> Imported:
        """`short` gives the part of a setting's name that a suggestion is made for."""
        known = sorted({short(name) for name in self._known})
        for setting in self.given:
            if setting not in self._findings:
                hint = suggest(short(setting), known, "graphmill does not know it.")
                self._findings[setting] = Finding(setting, "unsupported", f"unknown. {hint}")
                self.warn(f"{setting} is unknown, and has no effect on the config. {hint}")
        return Imported(document, [self._findings[setting] for setting in self.given], self.warnings)

    def _parse(self, setting: str, kind: type[Value], rule: str) -> Value | None:
        self._known.add(setting)
        if (value := self.given.get(setting)) in (None, ""):
            return None
        try:
            return TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True)).validate_python(value)
        except ValidationError:
            raise InputError(f"{self.source}: {setting} is {repr(value)[:80]}, but it should be {rule}.") from None

    def _record(self, settings: Iterable[str], outcome: Outcome, detail: str) -> None:
        """The first outcome of a setting wins, so a special case is stated before the general rule."""
        for setting in settings:
            self._known.add(setting)
            self._findings.setdefault(setting, Finding(setting, outcome, detail))
