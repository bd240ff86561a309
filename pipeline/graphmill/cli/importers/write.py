"""An imported config, as a file that people will go on to edit."""

import os
from pathlib import Path
from typing import Any

import yaml

from graphmill.cli.importers.mapping_log import Imported
from graphmill.config.loader import make_config
from graphmill.config.yaml_text import parse_yaml
from graphmill.errors import InputError
from graphmill.store.location import Location

_ORDER = (
    "name",
    "max_id",
    "id_type",
    "edges",
    "sessions",
    "nodes",
    "features",
    "labels",
    "models",
    "export",
    "propagate",
)
_PATHS = ("path", "test_path")


def refuse_to_replace(out: Path, force: bool, source: Path | None = None) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file, such as {out / 'job.yaml'}.")
    if out.exists() and source and source.exists() and out.samefile(source):
        raise InputError(f"{out} is the file being imported. Choose another --out.")
    if out.exists() and not force:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --force.")


def write_config(imported: Imported, system: str, out: Path) -> None:
    folder = Path(os.path.abspath(out)).parent
    sections = [key for key in _ORDER if imported.document.get(key) not in (None, {})]
    document = {key: _portable(imported.document[key], folder) for key in sections}
    heading = [f"Written by `graphmill import {system}`."]
    if lost := [finding.setting for finding in imported.findings if finding.outcome == "unsupported"]:
        heading += ["These settings are not supported, and nothing below stands for them:"]
        heading += [f"  {' '.join(setting.split())}" for setting in lost]
    body = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120)
    data = ("".join(f"# {line}\n" for line in heading) + body).encode()
    make_config(parse_yaml(data, str(out)), folder, "these settings make a config that is not valid")
    Location(str(out.absolute())).write(data)


def _portable(value: Any, folder: Path, key: str = "") -> Any:
    """Write the paths below the config's folder from there, so that the folder can be moved."""
    if isinstance(value, dict):
        return {name: _portable(inner, folder, name) for name, inner in value.items()}
    if isinstance(value, list):
        items = [_portable(inner, folder, key) for inner in value]
        return items[0] if key in _PATHS and len(items) == 1 else items
    return value.removeprefix(f"{folder}/") if key in (*_PATHS, "file") and isinstance(value, str) else value
