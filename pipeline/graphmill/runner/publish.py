"""The publish stage: verify every shard, write the manifest, and only then move the pointer."""

import logging

from graphmill.config.model import regular_models
from graphmill.errors import GraphmillError
from graphmill.evaluate.blame import clear_day
from graphmill.evaluate.gate import enforce_all
from graphmill.export.configs import deliver_configs
from graphmill.runner.forgetting import clean_live_version, cleaned_copy
from graphmill.runner.manifest import make_manifest
from graphmill.runner.reporting import render_report
from graphmill.runner.retention import apply_retention, holds_lease, renew_lease
from graphmill.runner.shadows import decide_on_shadows
from graphmill.store.records import describe_file, find_damage
from graphmill.store.run import Run
from graphmill.store.run_status import clear_status

log = logging.getLogger(__name__)


def publish(run: Run) -> None:
    """Publish the run's version. If it is published already, only finish what a crash may have left undone."""
    versions, version = run.versions, run.published_version()
    if not version:
        for model in regular_models(run.config.models):
            enforce_all(run, model)  # in Airflow, a failed task can be marked a success
        renew_lease(run)  # without one, a manifest that has no record yet would look like a lost record
        version = versions.reserve(run.plan.date, run.version_key)
        _verify_shards(run, version)
        decide_on_shadows(run, version)
        # The report differs from one attempt to the next, so the first one stands.
        report = versions.folder(version) / "report.html"
        report.create(render_report(run, version).encode())
        manifest = make_manifest(run, version, describe_file(report.name, report.read()))
        (versions.folder(version) / "manifest.json").write(manifest.to_bytes())  # the same from every attempt
        clear_day(run)
    _record(run, version)
    try:
        copy = clean_live_version(run.config, versions)  # a backfill may have brought new requests
        if (live := versions.live()) == version or copy or versions.original_of(live) == version:
            deliver_configs(run.config, versions.folder(live))
        if live != version:
            log.info("%s is published, and %s is live", version, live)
        clear_status(run.home, run.plan.date)
    finally:
        _clear_old_files(run, version)


def _record(run: Run, version: str) -> None:
    """IDs may have been deleted since the run was planned. The version must not go live with them."""
    versions = run.versions
    if version in versions.history().published or not versions.goes_live(version):
        versions.publish(version, run.plan.parent)
        return
    with cleaned_copy(run.config, versions, version) as copy:
        versions.publish(version, run.plan.parent, copy)


def _clear_old_files(run: Run, version: str) -> None:
    if holds_lease(run):
        try:
            apply_retention(run, version)
        except (GraphmillError, OSError) as error:
            log.warning("%s is published, but old files could not be cleared: %s", version, error)


def _verify_shards(run: Run, version: str) -> None:
    """Go by the shards' manifests and files. A task's state in Airflow can be set by hand."""
    problems, tables = [], run.final.tables_fingerprint()
    for shard in range(run.export_shards):
        stage = run.export(shard)
        if not stage.is_complete() or stage.is_stale(tables):
            problems.append(f"export shard {shard} has not finished.")
        elif damage := find_damage(run.versions.folder(version), stage.output.files):
            stage.discard()
            problems.append(f"export shard {shard}: {damage[0]}")
    if problems:
        raise GraphmillError(
            "\n".join([*problems, "Nothing was published. Run the export again: it redoes only these."])
        )
