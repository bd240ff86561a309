"""Clearing out what no version and no running job needs any more."""

import datetime as dt
import logging

from graphmill.store.history import order_of
from graphmill.store.location import Location
from graphmill.store.records import Document, fingerprint
from graphmill.store.run import Run

log = logging.getLogger(__name__)


class Lease(Document):
    """What a run that has not published yet is using. It is renewed between the run's steps."""

    at: dt.datetime
    run: str
    version_key: str
    previous: str | None
    stages: list[str]
    checkpoints: list[str]  # the prefixes of their folders' names


def _lease_file(run: Run) -> Location:
    return run.home / f"leases/{run.plan.date}-{run.folder.name}.json"


def renew_lease(run: Run) -> None:
    lease = Lease(
        at=dt.datetime.now(dt.UTC),
        run=run.path,
        version_key=run.version_key,
        previous=run.plan.previous,
        stages=run.stage_folders(),
        checkpoints=[fingerprint(run.training_identity(model)) for model in run.config.models],
    )
    _lease_file(run).write(lease.to_bytes())


def holds_lease(run: Run) -> bool:
    return _lease_file(run).exists()


def apply_retention(run: Run, version: str) -> None:
    """End the lease of `run`, which has published `version`, and clear out the home."""
    home, versions = run.home, run.versions
    _lease_file(run).delete()
    # Listed before the leases are read: whatever is listed was made under a lease that is there to be found.
    stages, folders = (home / "stages").children(), (home / "versions").children()
    runs = [folder for day in (home / "runs").children() for folder in day.children()]
    checkpoints = [folder for model in (home / "checkpoints").children() for folder in model.children()]
    leases = _current_leases(home, run.config.retention.unfinished_days)

    history, count = versions.history(), run.config.retention.versions
    newest = sorted(history.published, key=order_of)[-count:]
    spared = {version, *newest, *history.good()[-count:], *(lease.previous for lease in leases)}
    for old in sorted(history.published.keys() - spared):
        if versions.expire(old):
            log.info("retention removed version %s", old)
    keys = {lease.version_key for lease in leases}
    for folder in folders:
        abandoned = (key := versions.key_of(folder.name)) and key not in keys
        if folder.name in history.expired or (abandoned and folder.name not in versions.history().published):
            _delete(folder)

    manifests = {each: versions.manifest(each) for each in history.published}
    in_use = {*manifests[version].stages, *manifests[str(history.live)].stages}
    in_use.update(stage for lease in leases for stage in lease.stages)
    _clear_stages(stages, in_use, {stage for manifest in manifests.values() for stage in manifest.stages})
    wanted = {run.path, *(lease.run for lease in leases), *(manifest.run for manifest in manifests.values())}
    prefixes = tuple(prefix for lease in leases for prefix in lease.checkpoints)
    for folder in runs:
        if folder.url.removeprefix(f"{home}/") not in wanted:
            folder.delete()
    for folder in checkpoints:
        if not folder.name.startswith(prefixes):
            _delete(folder)


def _current_leases(home: Location, days: float) -> list[Lease]:
    leases = []
    for file in (home / "leases").children():
        if (lease := Lease.find(file)) and dt.datetime.now(dt.UTC) - lease.at < dt.timedelta(days):
            leases.append(lease)
        else:
            file.delete()
    return leases


def _clear_stages(folders: list[Location], in_use: set[str], of_versions: set[str]) -> None:
    """An older version keeps its quarantine and Data Docs, and its graph, which tells what it was trained on."""
    for folder in folders:
        kind = folder.name.partition("-")[0]
        if folder.name in in_use or (folder.name in of_versions and kind == "graph"):
            continue
        if folder.name in of_versions and kind == "validate":
            (folder / "manifest.json").delete()
            for attempt in folder.children():
                (attempt / "accepted").delete()
        else:
            _delete(folder)


def _delete(folder: Location) -> None:
    # The manifest goes first, so that a folder which is half gone is never taken for complete.
    (folder / "manifest.json").delete()
    folder.delete()
