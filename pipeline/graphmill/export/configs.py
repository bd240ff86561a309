"""The files under a version's `configs`, and their copies outside the workdir."""

import shutil
from contextlib import suppress

from graphmill.config.propagate import propagate, training_config
from graphmill.config.schema import Config
from graphmill.store.location import Location
from graphmill.store.run import Run


def render_configs(run: Run) -> dict[str, str]:
    """Return each file's text by name."""
    config, stats = run.config, run.graph.output.stats
    own = {f"{model}.yaml": training_config(config, model, stats) for model in config.models}
    entries = zip(config.propagate, run.plan.sources, strict=True)
    return own | {entry.name: propagate(entry, source, stats) for entry, source in entries}


def deliver_configs(config: Config, version: Location) -> None:
    """Copy a version's propagated files to their `output`."""
    for entry in config.propagate:
        source = version / f"configs/{entry.name}"
        if not entry.output or not source.exists():  # an older version may be from before the entry
            continue
        output, data = Location(entry.output), source.read()
        existed = output.exists()
        if not existed or output.read() != data:
            output.write(data)
        if not existed and (path := output.local_path):
            with suppress(OSError):  # a script stays executable, where its template is on this host
                shutil.copymode(entry.source, path)
                path.chmod(path.stat().st_mode | 0o200)
