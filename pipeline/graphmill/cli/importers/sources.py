"""The other system's config file, and the paths in it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphmill.config.variables import has_variables
from graphmill.config.yaml_text import read_config_file
from graphmill.errors import InputError
from graphmill.ingest.read import list_files


def read_settings(file: Path, system: str) -> dict[str, Any]:
    document = read_config_file(file, system)
    if not isinstance(document, dict):
        raise InputError(f"{file}: a {system} config is a mapping of keys to values. Is this the right file?")
    return {str(key): value for key, value in document.items()}


def locate(path: str, folders: Sequence[Path]) -> str:
    """Make a path absolute. Theirs start wherever the job was run, so take the first folder that has the files."""
    if "://" in path or path.startswith("${"):
        return path
    candidates = [os.path.abspath(folder / os.path.expanduser(path)) for folder in folders]
    return next((candidate for candidate in candidates if list_files(candidate)), candidates[0])


def listed_urls(path: str) -> list[str]:
    """Empty if the path cannot be listed here. Counting the data reports why."""
    try:
        return [] if has_variables(path) else [file.url for file in list_files(path)]
    except (InputError, OSError):
        return []
