"""What a run records about itself in its version."""

from collections import Counter

from graphmill.evaluate.gate import overrides_of
from graphmill.runner.stages import stage_folders
from graphmill.store.manifest import PublishedModel, VersionManifest
from graphmill.store.records import StoredFile
from graphmill.store.run import Run


def make_manifest(run: Run, version: str, report: StoredFile) -> VersionManifest:
    failed = run.failed_shadows()
    published = {name: model for name, model in run.config.models.items() if name not in failed}
    exports = [run.export(shard).output for shard in range(run.export_shards)]
    exports += [run.shadow_export(name).output for name, model in published.items() if model.shadow]
    validated = run.validate.output
    models = {
        name: PublishedModel(
            algorithm=model.algorithm,
            dim=model.vector_dim,
            metric=model.metric,
            table_shape=model.table_shape(sorted(run.config.learnt_edges)),
            context_share=run.final.train(name).output.context_share,
            statuses=sum((Counter(each.statuses.get(name, {})) for each in exports), Counter[str]()),
            shadow=model.shadow,
        )
        for name, model in published.items()
    }
    return VersionManifest(
        version=version,
        date=run.plan.date,
        parent=run.plan.parent,
        run=run.path,
        stages=stage_folders(run),
        day_rows={name: each.newest for name, each in validated.counts.items() if each.newest is not None},
        window_rows={name: each.by_day for name, each in validated.counts.items() if each.by_day} or None,
        volume_accepted=validated.volume_accepted,
        quality_accepted=next((each for name in models for each in overrides_of(run, name).values()), None),
        models=models,
        files=sorted([report, *(file for each in exports for file in each.files)], key=lambda file: file.path),
        failed_shadows={name: failure.reason for name, failure in failed.items()},
    )
