"""YAML as people type it, without the surprises of YAML 1.1 (`no` is false, `010` is 8, `1e-3` is text)."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from graphmill.config.secrets import shown_key
from graphmill.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000  # after aliases are expanded
MAX_CHARACTERS = 4 << 20  # likewise

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + tag, re.compile(f"(?:{pattern})$")) for tag, pattern in _SCALARS.items()]
    }


def read_config_file(path: Path, system: str) -> Any:
    """Parse a config of graphmill's or of another system's, reading no more of it than a config may have."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a {system} config.") from None
    return parse_yaml(data, str(path))


def parse_yaml(data: bytes, source: str) -> Any:
    """Parse one document. PyYAML takes UTF-8 and UTF-16, with or without a byte-order mark."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{source}: a config may have at most {MAX_BYTES:,} bytes. Is this the right file?")
    try:
        _check_depth(data, source)
        loader = _Loader(data)
        root = loader.get_single_node()
        if root is None:
            return None
        _check_nodes(root, source)
        return loader.construct_document(root)
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: byte {error.position} is not UTF-8 text. Save the file as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(f"{source}{place}: not valid YAML: {_problem(str(error.problem))}.\n{_fix(data)}") from None
    except (ValueError, KeyError, AttributeError):  # PyYAML's own message would quote the value
        raise InputError(f"{source}: not valid YAML: a number is too long, or a !!tag does not fit.") from None


def _problem(said: str) -> str:
    """PyYAML quotes an alias or a tag, which may be a password that starts with *, & or !."""
    return re.sub(r"\b(alias|anchor|tag|handle) ['\"].*", r"\1", said)


def _fix(data: bytes) -> str:
    """Name what pasting from a web page or a chat leaves behind, since it is hard to see."""
    for number, line in enumerate(data.decode(errors="replace").splitlines(), 1):
        if line.startswith("```"):
            return f"Remove the Markdown fence on line {number}."
        if re.match(r"[^:#]*:[\xa0\u3000]| *[\xa0\u3000]", line):
            return f"Line {number} has a no-break or wide space where YAML needs a plain one. Type it again."
    return 'Indent with spaces, and put quotes round a value that holds {, }, *, ! or ": ".'


def _check_depth(data: bytes, source: str) -> None:
    depth = 0
    for event in yaml.parse(data, Loader=_Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _too_deep(source)


def _too_deep(source: str) -> InputError:
    return InputError(f"{source}: a config may nest at most {MAX_DEPTH} levels deep, through aliases too. Flatten it.")


def _check_nodes(root: yaml.Node, source: str) -> None:
    """Measure the document as it will be once its aliases are expanded."""
    waiting, seen, characters, deepest = [(root, 0)], 1, 0, 0
    while waiting:
        node, depth = waiting.pop()
        children: list[yaml.Node] = []
        if isinstance(node, yaml.MappingNode):
            _check_keys([key for key, _ in node.value], source)
            children = [child for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            children = node.value
        else:
            characters += len(node.value)
        seen, deepest = seen + len(children), max(deepest, depth)
        if seen > MAX_VALUES:
            raise InputError(
                f"{source}: a config may hold at most {MAX_VALUES:,} values once its aliases are expanded. "
                "Remove the aliases that refer to other aliases."
            )
        waiting += [(child, depth + 1) for child in children]
    if deepest > MAX_DEPTH:
        raise _too_deep(source)
    if characters > MAX_CHARACTERS:
        raise InputError(
            f"{source}: a config may hold at most {MAX_CHARACTERS:,} characters once its aliases are expanded. "
            "Use fewer aliases of long values."
        )


def _check_keys(keys: list[yaml.Node], source: str) -> None:
    lines: dict[str, int] = {}
    for key in keys:
        if not isinstance(key, yaml.ScalarNode):
            continue
        line = key.start_mark.line + 1
        if key.value in lines:
            raise InputError(
                f'{source} line {line}: the key "{shown_key(key.value)}" is already set on line {lines[key.value]}. '
                "Keep one of the two."
            )
        lines[key.value] = line
