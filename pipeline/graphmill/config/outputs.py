"""The files that `propagate` must not write over."""

import os
from pathlib import Path

from graphmill.config.schema import Config
from graphmill.errors import InputError

_OWN_FOLDERS = (
    "versions",
    "log",
    "deleted",
    "days",
    "readings",
    "stages",
    "runs",
    "reservations",
    "leases",
    "checkpoints",
)
_OWN = *_OWN_FOLDERS, "current.json", "history.json"


def _real(url: str | Path) -> str:
    path = str(url).removeprefix("file://")
    return path.rstrip("/") if "://" in path else os.path.realpath(path)


def check_outputs(config: Config, source: str, config_file: Path | None = None) -> None:
    """Refuse an `output` that is, by any name or link, a file which the run reads or keeps."""
    if not any(entry.output for entry in config.propagate):
        return
    sections = config.inputs, config.features, config.nodes, config.delete, {"labels": config.labels}
    inputs = [path for section in sections for each in section.values() if each for path in each.path]
    taken = {_real(path): "an input file" for path in inputs}
    taken |= {_real(config_file): "this config"} if config_file else {}
    for number, entry in enumerate(config.propagate):
        taken[_real(entry.source)] = f"the {'template' if entry.template else 'file'} of propagate.{number}"
    own = tuple(_real(f"{config.workdir.rstrip('/')}/{config.name}/{name}") + "/" for name in _OWN)
    for number, entry in enumerate(config.propagate):
        if not entry.output:
            continue
        output = _real(entry.output)
        if what := "one of graphmill's own files" if f"{output}/".startswith(own) else taken.get(output):
            raise InputError(
                f"{source}: propagate.{number}.output: {entry.output} is {what}, and would be overwritten.\n"
                "Give output a path of its own."
            )
        taken[output] = f"the output of propagate.{number}"
