"""pydantic's findings, reworded as the key, the value, the rule and the fix."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from graphmill.config import registry
from graphmill.config.base import NAME_PATTERN, WORD_PATTERN
from graphmill.config.schema import Config
from graphmill.config.secrets import SECRET_NAME, shown_key
from graphmill.errors import suggest

_MAX_KEYS = 30
_PATTERNS = {
    NAME_PATTERN: "a name has up to 64 letters, digits, _ and -, and starts with a letter or digit",
    WORD_PATTERN: "a type or relation has up to 64 letters, digits and _, and starts with a letter or digit",
}


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)


def explain(error: ValidationError, document: Any) -> list[str]:
    """Return one line for each key at fault."""
    findings: dict[str, list[ErrorDetails]] = {}
    for detail in error.errors():
        findings.setdefault(_key(detail, document), []).append(detail)
    lines = []
    for key, details in list(findings.items())[:_MAX_KEYS]:
        # Every member of a union objects. One that got inside the value is the one that was meant.
        if key and any(other.startswith(f"{key}.") for other in findings):
            continue
        lines.append(f"{key}: {_describe(details, document)}" if key else _describe(details, document))
    return lines + [f"and {len(findings) - _MAX_KEYS:,} more."] * (len(findings) > _MAX_KEYS)


def _key(detail: ErrorDetails, document: Any) -> str:
    """Follow the location through the document, which drops pydantic's names for union members."""
    steps = []
    for step in detail["loc"]:
        in_mapping = isinstance(document, dict) and step in document
        in_list = isinstance(document, list) and isinstance(step, int)
        if in_mapping or in_list:
            document = document[step]
            steps.append(shown_key(str(step)))
    if detail["type"] == "missing":
        steps.append(str(detail["loc"][-1]))
    return ".".join(steps)


def _known_keys(location: tuple[int | str, ...], document: Any) -> list[str]:
    section: type[BaseModel] = Config
    if location[0] == "models":
        section, location = registry.load(document["models"][location[1]]["algorithm"]), location[2:]
    for step in location[:-1]:
        fields = {field.alias or name: field for name, field in section.model_fields.items()}
        if step in fields:
            section = next(_sections(fields[str(step)].annotation), section)
    return [field.alias or name for name, field in section.model_fields.items()]


def _describe(details: list[ErrorDetails], document: Any) -> str:
    first = details[0]
    context = first.get("ctx", {})
    match first["type"]:
        case "extra_forbidden":
            return f"unknown key. {suggest(str(first['loc'][-1]), _known_keys(first['loc'], document))}"
        case "missing":
            return "this key is required. Add it."
        case "value_error":
            return str(context["error"])
        case "string_pattern_mismatch":
            return f'"{first["input"]}" will not do: {_PATTERNS[context["pattern"]]}.'
        case "too_short":
            return "is empty. Give at least one entry."
    rules = dict.fromkeys(_rule(detail) for detail in details)
    return f"got {_shown(first)}, but it should {', or '.join(rules)}."


def _shown(detail: ErrorDetails) -> str:
    """The value at fault, or only its kind where a misplaced secret could be in it."""
    value, path = detail["input"], [str(step) for step in detail["loc"]]
    if value is None:
        return "nothing"
    if isinstance(value, bytes | dict | list | set | tuple):
        return {bytes: "binary data", dict: "a mapping"}.get(type(value), "a list")
    is_private = path[:2] in (["spark", "conf"], ["alerts", "to"]) or any(map(SECRET_NAME.search, path))
    if is_private or (isinstance(value, str) and re.search(r"[=:]", value)):
        return "text" if isinstance(value, str) else "a value"
    return repr(value)[:80]


def _rule(detail: ErrorDetails) -> str:
    if detail["type"] in ("model_type", "dict_type", "model_attributes_type"):
        return "be a mapping of keys to values"
    return detail["msg"].partition(" should ")[2].partition(", unable")[0] or detail["msg"]
