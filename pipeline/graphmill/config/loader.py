"""From a YAML file to a checked config with absolute paths."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from graphmill.config.messages import explain
from graphmill.config.outputs import check_outputs
from graphmill.config.schema import Config
from graphmill.config.variables import expand_document
from graphmill.config.yaml_text import read_config_file
from graphmill.errors import InputError


def config_files(folder: str | os.PathLike[str]) -> list[Path]:
    return sorted(path for path in Path(folder).glob("[!.]*") if path.suffix in (".yaml", ".yml"))


def load_config(path: str | Path) -> Config:
    path = Path(path).expanduser()
    return make_config(read_config_file(path, "graphmill"), path.absolute().parent, str(path), path)


def load_for_alerts(path: str | Path) -> Config | None:
    """Of a config that may not be valid: a stand-in with its name, workdir and alerts, if those can be read."""
    with suppress(InputError):
        if isinstance(document := read_config_file(file := Path(path).expanduser(), "graphmill"), dict):
            kept = {key: document.get(key) for key in ("name", "workdir", "alerts")}
            unused = {"edges": {"link": {"path": "unused"}}, "models": {"main": {"algorithm": "deepwalk"}}}
            return make_config(kept | unused, file.absolute().parent, str(path))
    return None


def make_config(document: Any, folder: Path, source: str, config_file: Path | None = None) -> Config:
    """Check a parsed config. Its relative paths start at `folder`, and `source` names it in errors."""
    if not isinstance(document, dict):
        raise InputError(f"{source}: a config is a mapping with at least the keys name, models, and edges or sessions.")
    # A section whose keys are all commented out parses as null.
    document = {key: value for key, value in document.items() if value is not None or key == "schedule"}
    document = expand_document(document, source)
    try:
        config = Config.model_validate(document)
    except ValidationError as error:
        lines = explain(error, document)
        raise InputError(f"{source}: " + "".join(f"\n  {line}" for line in lines)) from None
    config = _anchored(config, folder)
    check_outputs(config, source, config_file)
    return config


def _anchored(config: Config, folder: Path) -> Config:
    def anchor(path: str) -> str:
        return path if "://" in path else os.path.normpath(folder / os.path.expanduser(path))

    settings: dict[str, Any] = config.model_dump() | {"sinks": config.sinks, "alerts": config.alerts}
    settings["workdir"] = anchor(config.workdir)
    inputs = [
        each for section in ("edges", "nodes", "delete", "features") for each in settings.get(section, {}).values()
    ]
    for source in filter(None, [*inputs, settings["labels"], settings.get("sessions")]):
        source.update({key: [anchor(path) for path in source[key]] for key in ("path", "test_path") if key in source})
    for entry in settings["propagate"]:
        entry.update({key: anchor(entry[key]) for key in ("file", "template", "output") if entry[key]})
    return Config.model_validate(settings)
