"""The publish stage: verify every shard, write the manifest, and only then move the pointer."""

import logging
from collections import Counter

from graphmill.errors import GraphmillError
from graphmill.export.configs import deliver_configs
from graphmill.store.records import find_damage
from graphmill.store.run import Run
from graphmill.store.versions import PublishedModel, VersionManifest

log = logging.getLogger(__name__)


def publish(run: Run) -> None:
    """Publish the run's version. If it is published already, only finish what a crash may have left undone."""
    versions = run.versions
    version = run.published_version()
    if not version:
        version = versions.reserve(run.plan.date, run.version_key)
        _verify_shards(run, version)
        (versions.folder(version) / "manifest.json").create(_manifest(run, version).to_bytes())
    live = versions.publish(version).live
    if live == version:
        deliver_configs(run, version)
    else:
        log.info("%s is published, and %s stays live", version, live)


def _verify_shards(run: Run, version: str) -> None:
    """Go by the shards' manifests and files. A task's state in Airflow can be set by hand."""
    problems = []
    for shard in range(run.config.export.shards):
        stage = run.export(shard)
        if not stage.is_complete():
            problems.append(f"export shard {shard} has not finished.")
        elif damage := find_damage(run.versions.folder(version), stage.output.files):
            stage.manifest_file.delete()
            problems.append(f"export shard {shard}: {damage[0]}")
    if problems:
        raise GraphmillError(
            "\n".join([*problems, "Nothing was published. Run the export again: it redoes only these."])
        )


def _manifest(run: Run, version: str) -> VersionManifest:
    shards = [run.export(shard).output for shard in range(run.config.export.shards)]
    models = {
        name: PublishedModel(
            algorithm=model.algorithm,
            dim=model.dim,
            statuses=sum((Counter(shard.statuses[name]) for shard in shards), Counter[str]()),
        )
        for name, model in run.config.models.items()
    }
    return VersionManifest(
        version=version,
        date=run.plan.date,
        parent=None,
        run=run.folder.url.removeprefix(f"{run.home}/"),
        models=models,
        files=sorted((file for shard in shards for file in shard.files), key=lambda file: file.path),
    )
