"""`graphmill versions`, `rollback` and `verify`."""

from typing import Annotated

import typer

from graphmill.cli.bars import showing_progress
from graphmill.cli.options import ConfigFile
from graphmill.cli.output import print_rows, results
from graphmill.cli.sync import follow_live_version
from graphmill.config.dates import today
from graphmill.config.loader import load_config
from graphmill.errors import GraphmillError, InputError
from graphmill.runtime.usage import format_bytes
from graphmill.store.history import order_of
from graphmill.store.run import home_of
from graphmill.store.versions import Versions

_VERSION = "VERSION"


def versions(
    config: ConfigFile,
    pin: Annotated[str | None, typer.Option(metavar=_VERSION, help="Never let retention delete this version.")] = None,
    unpin: Annotated[str | None, typer.Option(metavar=_VERSION, help="Remove this version's pin.")] = None,
) -> None:
    """List the published versions, newest first."""
    store = Versions(home_of(load_config(config)))
    for version, pinned in ((pin, True), (unpin, False)):
        if version:
            store.pin(version, pinned)
    live, history = store.live(), store.history()
    rows = [("version", "published (UTC)", "parent", "size", "state")]
    for version in sorted(history.published, key=order_of, reverse=True):
        states = {
            "live": version == live,
            "rolled back": version in history.rolled_back,
            "pinned": version in history.pinned,
        }
        if manifest := store.usable(version):
            facts = manifest.parent or "-", format_bytes(sum(file.size for file in manifest.files))
            states[f"cleaned copy of {manifest.copy_of}"] = bool(manifest.copy_of)
        else:
            facts, states["damaged"] = ("?", "?"), True
        state = ", ".join(name for name, holds in states.items() if holds)
        rows.append((version, f"{history.published[version]:%Y-%m-%d %H:%M}", *facts, state))
    print_rows(rows)


def rollback(
    config: ConfigFile,
    to: Annotated[
        str | None, typer.Option(metavar=_VERSION, help="The version to make live. [default: the previous good one]")
    ] = None,
) -> None:
    """Make another version live. No run will start from the versions after it, or compare itself with them."""
    from graphmill.export.sinks.contents import require_servable
    from graphmill.ingest.deletions import record_requests
    from graphmill.runner.forgetting import cleaned_copy

    settings = load_config(config)
    store = Versions(home_of(settings))
    target = store.require(to) if to else store.before_live()
    _verify(store, target)
    require_servable(settings, store.manifest(target))
    record_requests(settings, today(settings.timezone))
    try:
        with showing_progress("rollback"), cleaned_copy(settings, store, target) as copy:
            store.roll_back(target, copy)
    except OSError as error:
        # A plain repeat would go back one version further.
        raise GraphmillError(
            f"{error}\nThe rollback may be half done. Finish it with: rollback --to {target}"
        ) from None
    results.print(
        f"{copy} is live. It is {target} without the IDs that have been deleted." if copy else f"{target} is live."
    )
    follow_live_version(settings, copy or target, again=f"graphmill rollback {config} --to {target}")


def verify(
    config: ConfigFile,
    version: Annotated[str | None, typer.Option(metavar=_VERSION, help="What to check. [default: live]")] = None,
) -> None:
    """Check every file of a version against the checksum in its manifest."""
    store = Versions(home_of(load_config(config)))
    chosen = store.require(version) if version else store.live()
    _verify(store, chosen)
    results.print(f"{chosen} is whole: {len(store.manifest(chosen).files):,} files match their checksums.")


def _verify(store: Versions, version: str) -> None:
    if problems := store.damage(version):
        lines = [*problems[:10], *[f"and {len(problems) - 10:,} more"] * (len(problems) > 10)]
        raise InputError(
            "\n  ".join([f"Version {version} is damaged:", *lines])
            + "\nRestore the files from a backup, run its date again, or choose another with graphmill rollback --to."
        )
