"""A stored version, with the dataset and the rules that its lists were made from."""

import pyarrow as pa

from graphmill.backtest.subjects import Subject
from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.errors import InputError
from graphmill.ingest.catalogue import by_row
from graphmill.ranking.lists.from_catalogue import make_rules
from graphmill.ranking.lists.rules import Rules
from graphmill.store.lists import PublishedLists, all_lists
from graphmill.store.outputs import Catalogue
from graphmill.store.parts import read_table
from graphmill.store.run import Run
from graphmill.store.versions import Versions


class Version:
    def __init__(self, versions: Versions, name: str) -> None:
        self.name, self.home, self._folder = name, versions.home, versions.folder(name)
        self._manifest = versions.manifest(name)
        self.date, self.config = self._manifest.date, Run.open((self.home / self._manifest.run).url).config
        if not (dataset := Dataset.of_version(self.home, self._manifest, self.config)):
            raise InputError(f"The dataset of version {name} is gone from {self.home}/stages. Run again.")
        self.dataset = dataset
        self.integer_types = self.config.integer_types | {kind.name for kind in dataset.graph.types if kind.integer}

    def has(self, subject: Subject) -> bool:
        """A shadow model that has failed is left out."""
        return (subject.model, subject.name) in all_lists(self._manifest)

    def lists(self, subject: Subject, owners: pa.Array) -> pa.Array:
        """Each owner's entries as text: their own list, or else the default list, or else null."""
        rows = PublishedLists(self._folder, self._manifest, subject.model, subject.name).rows(owners)
        return pa.array([row and list(map(str, row["neighbors"])) for row in rows], pa.list_(pa.string()))

    def rules(self, settings: TopK) -> Rules | None:
        """None if they need a catalogue that is gone."""
        by_id = self._manifest.stage(self.home, "attributes", Catalogue)  # as format 2 has it
        stage = by_id or self._manifest.stage(self.home, "catalogue", Catalogue)
        if settings.columns and not (stage and stage.is_complete()):
            return None

        def read(kind: str) -> pa.Table:
            assert stage
            table = read_table(stage.folder, stage.output.tables[kind])
            return by_row(table, self.dataset.root, self.dataset.graph.type_named(kind)) if by_id else table

        return make_rules(self.dataset, settings, read)
