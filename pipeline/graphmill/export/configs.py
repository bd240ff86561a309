"""The files under a version's `configs`, and their copies outside the workdir."""

import errno
import os
import shutil
from contextlib import suppress

from graphmill.config.model import regular_models
from graphmill.config.outputs import check_outputs
from graphmill.config.propagate import propagate, training_config
from graphmill.config.schema import Config
from graphmill.errors import GraphmillError
from graphmill.store.location import Location
from graphmill.store.run import Run


def render_configs(run: Run) -> dict[str, str]:
    """Return each file's text by name. A shadow's config is exported with the shadow."""
    config, stats = run.plan.config, run.graph.stats
    own = {f"{model}.yaml": training_config(config, model, stats) for model in regular_models(config.models)}
    entries = zip(config.propagate, run.plan.sources, strict=True)
    return own | {entry.name: propagate(entry, source, stats) for entry, source in entries}


def deliver_configs(config: Config, version: Location, again: str = "run the same date again") -> None:
    """Copy the live version's propagated files to their `output`. `again` says how to finish after a failure."""
    # A link may have changed since the config was loaded.
    check_outputs(config, f"Version {version.name} is live, but its outputs were not written")
    failures = []
    for entry in config.propagate:
        source = version / f"configs/{entry.name}"
        try:
            if entry.output and source.exists():  # an older version may be from before the entry
                _deliver(source.read(), Location(entry.output), entry.source)
        except (GraphmillError, OSError) as error:
            failures.append(f"  {entry.output}: {getattr(error, 'strerror', None) or error}\n")
    if failures:
        raise GraphmillError(
            f"Version {version.name} is live, but these propagate outputs could not be written:\n{''.join(failures)}"
            f"Make them writable, and then: {again}"
        )


def _deliver(data: bytes, output: Location, template: str) -> None:
    if path := output.local_path:
        output = Location(os.path.realpath(path))  # or the link itself would be replaced
        if os.path.lexists(output.url) and not os.path.isfile(output.url):
            raise OSError(errno.EINVAL, "Not a regular file")
    existed = output.exists()
    if not existed or output.read() != data:
        output.write(data)
    if not existed and (path := output.local_path):
        with suppress(OSError):  # a script stays executable, where its template is on this host
            shutil.copymode(template, path)
            path.chmod(path.stat().st_mode | 0o200)
