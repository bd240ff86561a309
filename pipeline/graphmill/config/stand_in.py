"""Where the pipeline of an invalid config keeps its versions, so that its pages still open."""

from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from graphmill.config.loader import make_config
from graphmill.config.schema import Config
from graphmill.config.yaml_text import MAX_BYTES, parse_yaml, read_config_file
from graphmill.errors import InputError

_UNUSED = {"edges": {"link": {"path": "unused"}}, "models": {"main": {"algorithm": "deepwalk"}}}


def name_in(file: Path) -> str | None:
    """The pipeline's name, if the file still gives a valid one."""
    config = _config_with(file, "name")
    return config.name if config else None


def stand_in_for(file: Path) -> Config | None:
    """A config with the file's name and workdir and nothing else of it, if those two are valid."""
    return _config_with(file, "name", "workdir")


def _config_with(file: Path, *keys: str) -> Config | None:
    found = _top_level(file)
    # The typo may be in one of these keys, and the default workdir would then be the wrong one.
    spellings = {key: get_close_matches(key, list(found), n=1, cutoff=0.75) for key in keys}
    settings = {key: found[spelt[0]] for key, spelt in spellings.items() if spelt}
    with suppress(InputError):
        return make_config(settings | _UNUSED, file.absolute().parent, str(file))
    return None


def _top_level(file: Path) -> dict[str, Any]:
    """Of a file that is not valid YAML, the settings whose own lines are."""
    try:
        documents = [read_config_file(file, "graphmill")]
    except InputError:
        documents = []
        with suppress(OSError), file.open("rb") as stream:
            documents = [_parse_line(line) for line in stream.read(MAX_BYTES).splitlines() if line[:1].isalpha()]
    return {str(key): value for each in documents if isinstance(each, dict) for key, value in each.items()}


def _parse_line(line: bytes) -> Any:
    """A line that is no setting gives its first word an invalid value, so that no default takes its place."""
    with suppress(InputError):
        if isinstance(setting := parse_yaml(line, ""), dict):
            return setting
    return {line.replace(b":", b" ").split()[0].decode(errors="replace"): []}
