"""Clearing out what no version and no running job needs any more."""

import datetime as dt
import logging
from itertools import product

from graphmill.runner.stages import STAGES, stage_folders, steps_of
from graphmill.store.history import order_of
from graphmill.store.leases import Lease, read_leases
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.records import fingerprint
from graphmill.store.run import Run
from graphmill.store.run_status import expire_statuses
from graphmill.store.versions import Versions

log = logging.getLogger(__name__)

_FORMER_NAMES = {"graph": "dataset", "attributes": "catalogue"}  # of the stages that versions of formats 1 and 2 keep


def _lease_file(run: Run) -> Location:
    return run.home / f"leases/{run.plan.date}-{run.folder.name}.json"


def renew_lease(run: Run) -> None:
    lease = Lease(
        at=dt.datetime.now(dt.UTC),
        run=run.path,
        version_key=run.version_key,
        previous=run.plan.previous,
        stages=stage_folders(run),
        checkpoints=[
            fingerprint(step.view_of(run).training_identity(str(step.model)))
            for step in steps_of(run)
            if STAGES[step.stage].runs_in == "hosts"
        ],
    )
    _lease_file(run).write(lease.to_bytes())


def end_lease(run: Run) -> None:
    _lease_file(run).delete()


def holds_lease(run: Run) -> bool:
    return _lease_file(run).exists()


def apply_retention(run: Run, version: str) -> None:
    """End the lease of `run`, which has published `version`, and clear out the home."""
    home, versions = run.home, run.versions
    end_lease(run)
    # Listed before the leases are read: whatever is listed was made under a lease that is there to be found.
    stages, folders = (home / "stages").children(), versions.stored()
    runs = [folder for day in (home / "runs").children() for folder in day.children()]
    checkpoints = [folder for model in (home / "checkpoints").children() for folder in model.children()]
    held = read_leases(home)
    now, lifetime = dt.datetime.now(dt.UTC), dt.timedelta(run.config.retention.unfinished_days)
    lapsed = {file: lease for file, lease in held.items() if now - lease.at >= lifetime}
    leases = [lease for file, lease in held.items() if file not in lapsed]

    manifests = _expire_old(run, {version, *(lease.previous for lease in leases)})
    _clear_versions(versions, folders, leases, list(lapsed.values()))
    for file in lapsed:  # only now, or a complete version of such a run would look like one whose record is lost
        file.delete()

    live = versions.history().live
    in_use = {stage for each, manifest in manifests.items() if each in (version, live) for stage in manifest.stages}
    in_use.update(stage for lease in leases for stage in lease.stages)
    _clear_stages(stages, in_use, {stage for manifest in manifests.values() for stage in manifest.stages})
    wanted = {run.path, *(lease.run for lease in leases), *(manifest.run for manifest in manifests.values())}
    prefixes = tuple(prefix for lease in leases for prefix in lease.checkpoints)
    for folder in runs:
        if folder.url.removeprefix(f"{home}/") not in wanted:
            folder.delete()
    expire_statuses(home, wanted, lifetime)
    for folder in checkpoints:
        if not folder.name.startswith(prefixes):
            _delete(folder)


def _expire_old(run: Run, needed: set[str | None]) -> dict[str, VersionManifest]:
    """Returns the manifests of the versions that stay. Lost ones and cleaned copies do not count as such."""
    versions, count = run.versions, run.config.retention.versions
    history = versions.checked_history()
    manifests = {each: found for each in sorted(history.published, key=order_of) if (found := versions.usable(each))}
    trained = [each for each, manifest in manifests.items() if manifest.copy_of not in manifests]
    newest, good = trained[-count:], [each for each in history.good() if each in trained]
    for old in sorted(history.published.keys() - {*needed, *newest, *good[-count:]}):
        if len(newest) == count and order_of(old) < order_of(newest[0]) and versions.expire(old):
            manifests.pop(old, None)
            log.info("retention removed version %s", old)
    return manifests


def _clear_versions(versions: Versions, names: list[str], leases: list[Lease], lapsed: list[Lease]) -> None:
    """Delete what a record calls expired, and what a run left unfinished. The lack of a record is no reason."""
    active, given_up = ({lease.version_key for lease in each} for each in (leases, lapsed))
    for name in names:
        history = versions.history()
        key = None if name in history.known else versions.key_of(name)
        abandoned = key and key not in active and (key in given_up or not versions.has_manifest(name))
        if name in history.expired or (abandoned and name not in versions.history().known):
            _delete(versions.folder(name))


def _clear_stages(folders: list[Location], in_use: set[str], of_versions: set[str]) -> None:
    for folder in (folder for folder in folders if folder.name not in in_use):
        kind = folder.name.partition("-")[0]
        stage = STAGES.get(_FORMER_NAMES.get(kind, kind))
        if not stage or stage.kept_without is None or folder.name not in of_versions:
            _delete(folder)
        elif stage.kept_without:
            (folder / "manifest.json").delete()
            for attempt, name in product(folder.children(), stage.kept_without):
                (attempt / name).delete()


def _delete(folder: Location) -> None:
    # The manifest goes first, so that a folder which is half gone is never taken for complete.
    (folder / "manifest.json").delete()
    folder.delete()
