"""The version that a run follows, with which its lists are compared."""

import datetime as dt
from dataclasses import dataclass

import yaml

from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.evaluate.holdout import previous_dataset
from graphmill.evaluate.quality import published_entries
from graphmill.runtime.arrays import Array
from graphmill.store.lists import PublishedLists, list_names
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.run import Run


@dataclass(frozen=True)
class Live:
    """One of its models."""

    folder: Location
    manifest: VersionManifest
    model: str
    dataset: Dataset  # what it has learnt from

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def date(self) -> dt.date:
        return self.manifest.date

    def has_list(self, name: str, settings: TopK) -> bool:
        """One of that name, between the same two types."""
        if name not in list_names(self.manifest, self.model):
            return False
        its_own = yaml.safe_load((self.folder / f"configs/{self.model}.yaml").read())["topk"][name]
        return bool(its_own["from"] == settings.from_ and its_own["to"] == settings.to)

    def entries(self, name: str, settings: TopK, dataset: Dataset, owners: Array) -> Array:
        """The lists that it has published for some of today's nodes, in today's numbers."""
        published = PublishedLists(self.folder, self.manifest, self.model, name)
        return published_entries(dataset, settings, published, owners)


def live_version(run: Run, model: str) -> Live | None:
    """The last good version of an earlier date, unless its lists or its dataset have been lost."""
    version = run.plan.previous
    read = f"{model}/topk/", f"{model}/defaults/", f"configs/{model}.yaml"
    manifest = run.versions.usable(version, read) if version else None
    if manifest and (dataset := previous_dataset(run, manifest)):
        return Live(run.versions.folder(manifest.version), manifest, model, dataset)
    return None
