"""Dataset stats written into training configs: graphmill's own, and other systems'."""

import io
from collections.abc import Mapping
from typing import Any

import yaml
from jinja2 import StrictUndefined, TemplateError, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString
from ruamel.yaml.util import load_yaml_guess_indent

from graphmill.config.model import GATE_KEYS
from graphmill.config.schema import Config, Propagation
from graphmill.config.yaml_text import parse_yaml
from graphmill.errors import InputError, suggest

TRAINING_CONFIG_VERSION = 1


def training_config(config: Config, model: str, stats: Mapping[str, Any]) -> str:
    """A model's settings with every default and count filled in, as YAML."""
    settings = config.models[model].model_dump(mode="json", exclude=GATE_KEYS)
    head = {"format_version": TRAINING_CONFIG_VERSION, "algorithm": settings["algorithm"]}
    counts = {key: stats[key] for key in ("num_nodes", "num_edges", "nodes", "edges", "sessions") if key in stats}
    return yaml.safe_dump({**head, **settings, "seed": config.seed, **counts}, sort_keys=False)


def propagate(entry: Propagation, source: str, stats: Mapping[str, Any]) -> str:
    """Return the text of `source`, rendered or patched as the entry says."""
    if entry.template:
        return _render(source, stats, entry.source)
    return _patch(source, entry.set, stats, entry.source)


class _Environment(ImmutableSandboxedEnvironment):
    def getitem(self, obj: Any, argument: Any) -> Any:
        if not isinstance(obj, Mapping):
            return super().getitem(obj, argument)
        if argument not in obj:
            return self.undefined(f'the stats have no "{argument}". {suggest(str(argument), obj)}')
        if obj[argument] is None:
            return self.undefined(
                f"{argument} is null, since not all of the type's IDs are whole numbers. "
                "Use count, and feed the trainer the index under nodes/."
            )
        return obj[argument]

    def getattr(self, obj: Any, attribute: str) -> Any:
        # A node type may be called "items", which is also a method of the mapping.
        if isinstance(obj, Mapping) and (attribute in obj or not hasattr(obj, attribute)):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)


def _refuse_null(value: Any) -> Any:
    if value is None:
        raise TemplateError("a value is null, which no trainer can use.")
    return value


def _render(template: str, stats: Mapping[str, Any], where: str) -> str:
    undefined: type[Undefined] = StrictUndefined
    environment = _Environment(
        undefined=undefined,
        finalize=_refuse_null,
        keep_trailing_newline=True,
        newline_sequence="\r\n" if "\r\n" in template else "\n",
        # Shell scripts say ${#array[@]}, which Jinja would take for the start of a comment.
        comment_start_string="{##",
        comment_end_string="##}",
    )
    try:
        return environment.from_string(template).render(stats)
    except (TemplateError, ArithmeticError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"propagate: {where}: {error}\nThe variables are: {', '.join(stats)}.") from None


def _patch(source: str, changes: Mapping[str, Any], stats: Mapping[str, Any], where: str) -> str:
    editor = YAML()
    editor.preserve_quotes = True
    editor.width = 1 << 20
    text = source.replace("\r\n", "\n")
    try:
        _, indent, dash = load_yaml_guess_indent(text)
        document = editor.load(text)
    except YAMLError as error:  # whose own message quotes the line, with any password in it
        line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"propagate: {where} is not valid YAML{line}. Fix it, or use template.") from None
    except RecursionError:
        raise InputError(f"propagate: {where} is nested too deeply to patch. Use template.") from None
    editor.indent(mapping=_mapping_indent(document), sequence=indent or 2, offset=dash or 0)
    editor.explicit_start = any(line.rstrip() == "---" for line in text.splitlines())
    for key, value in changes.items():
        holder, last = _locate(document, key, where)
        if isinstance(value, str) and "{" in value:
            rendered = _render(value, stats, f"{where}, key {key}")
            value = _number_or_text(rendered)
        holder[last] = _unambiguous(value)
    patched = io.StringIO()
    editor.dump(document, patched)
    return patched.getvalue().replace("\n", "\r\n" if "\r\n" in source else "\n")


def _unambiguous(value: Any) -> Any:
    """ruamel writes YAML 1.2, and most programs read 1.1, where a bare `no` is false and `1e-05` is text."""
    if isinstance(value, dict):
        return {_unambiguous(key): _unambiguous(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unambiguous(item) for item in value]
    if isinstance(value, float):
        return YAML().load(yaml.safe_dump(value))  # which keeps PyYAML's spelling
    # YAML 1.1 has y and n as booleans too, though PyYAML does not.
    if isinstance(value, str) and (value.lower() in ("y", "n") or yaml.safe_dump(value).startswith("'")):
        return DoubleQuotedScalarString(value)
    return value


def _number_or_text(text: str) -> Any:
    try:
        value = parse_yaml(text.encode(), "")
    except InputError:
        return text
    return value if isinstance(value, int | float | list) else text


def _mapping_indent(document: Any) -> int:
    children = document.values() if isinstance(document, dict) else ()
    blocks = [child for child in children if hasattr(child, "keys") and not child.fa.flow_style()]
    return next((int(block.lc.col) for block in blocks if block.lc.col), 2)


def _locate(document: Any, key: str, where: str) -> tuple[Any, str | int]:
    """Find a dotted key. It must exist: a mistyped one would leave the stale count in force."""
    holder, rest = document, key
    while True:
        names: dict[str, str | int] = {}
        if isinstance(holder, dict):
            names = {str(name): name for name in holder}
        elif isinstance(holder, list):
            names = {str(index): index for index in range(len(holder))}
        if rest in names:
            return holder, names[rest]
        step, dot, rest = rest.partition(".")
        if step not in names or not dot:
            raise InputError(f'propagate: {where} has no key "{step}" (in {key}). {suggest(step, names)}')
        holder = holder[names[step]]
