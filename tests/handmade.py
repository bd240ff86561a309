"""Real plans, logs and retention round versions whose files are written by hand, so that no stage has to run."""

from graphmill.runner.retention import apply_retention
from graphmill.runner.stages import stage_folders
from graphmill.store.location import Location
from graphmill.store.manifest import PublishedModel, VersionManifest
from graphmill.store.records import write_file
from graphmill.store.versions import Versions


class Home:
    def __init__(self, project, workdir="work"):
        self.project = project.configure(workdir=workdir)
        self.folder = Location(workdir if "://" in workdir else str(project.folder / workdir)) / "job"
        project.write("edges.csv", "1,2\n")

    @property
    def versions(self):
        """As a new process would see them."""
        return Versions(self.folder)

    def start(self, day, **settings):
        return self.project.configure(**settings).start(f"2026-03-{day:02d}")

    def write_version(self, run):
        version = run.versions.reserve(run.plan.date, run.version_key)
        folder, model = run.versions.folder(version), run.config.models["main"]
        paths = [
            "stats.json",
            "main/state/node/part-00000.parquet",
            *(f"configs/{e.name}" for e in run.config.propagate),
        ]
        manifest = VersionManifest(
            version=version,
            date=run.plan.date,
            parent=run.plan.parent,
            run=run.path,
            stages=stage_folders(run),
            day_rows={},
            volume_accepted=None,
            models={
                "main": PublishedModel(algorithm="deepwalk", dim=8, table_shape=model.table_shape([]), statuses={})
            },
            files=[write_file(folder, path, f'"{version}"'.encode()) for path in paths],
        )
        (folder / "manifest.json").write(manifest.to_bytes())
        return version

    def finish(self, run):
        version = run.published_version() or self.write_version(run)
        run.versions.publish(version, run.plan.parent)
        apply_retention(run, version)
        return version

    def publish(self, day, **settings):
        return self.finish(self.start(day, **settings))

    def delete(self, *paths):
        for path in paths:
            (self.folder / path).delete()

    def files(self):
        filesystem, path = self.folder.resolve()
        return {name: filesystem.cat_file(name) for name in filesystem.find(path)}
