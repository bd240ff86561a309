"""Writing the copy, a file at a time. The same source and IDs always give the same bytes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.config.sessions import USER
from graphmill.export.cleaning.contents import Contents
from graphmill.export.cleaning.histories import emptied_histories, emptied_rules
from graphmill.export.cleaning.tables import index_without, renumbered, without_entries, without_rows
from graphmill.export.formats import encode_part
from graphmill.runtime import progress
from graphmill.runtime.arrays import Array
from graphmill.store.directory import directory_bytes
from graphmill.store.gaps import Gaps
from graphmill.store.list_rules import ListRules
from graphmill.store.lists import list_names
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.parts import as_matrix, indices_in, parquet_bytes, read_table
from graphmill.store.records import StoredFile, write_file
from graphmill.store.weights import Weights, write_weights

_NO_IDS = pa.array([], pa.string())


def write_copy(source: Contents, deleted: Mapping[str, pa.Array], folder: Location, report: str) -> VersionManifest:
    """Write all but the manifest into `folder`, which has the copy's name. `deleted` has text IDs by type."""
    copy = _Copy(source, deleted, folder)
    copy.write("report.html", report.encode())
    copy.write(Gaps.PATH, copy.gaps.to_bytes())
    for model in source.manifest.models:
        copy.write_embeddings(model)
        copy.write_weights(model)
    for done, path in enumerate(source.files):
        progress.report(done / len(source.files))
        if path not in copy.files and path not in copy.replaced:
            copy.write(path, copy.cleaned(path))
    models = {
        name: model.model_copy(update={"statuses": dict(Counter(model.statuses) - copy.lost_statuses[name])})
        for name, model in source.manifest.models.items()
    }
    return source.manifest.model_copy(
        update={
            "version": folder.name,
            "copy_of": source.manifest.copy_of or source.manifest.version,
            "models": models,
            "files": [copy.files[path] for path in sorted(copy.files)],
        }
    )


class _Copy:
    def __init__(self, source: Contents, deleted: Mapping[str, pa.Array], folder: Location) -> None:
        self._source, self._deleted, self._folder = source, deleted, folder
        self._removed = {kind: self._indices_of(kind) for kind in deleted}
        self.gaps = Gaps.of(source.folder, source.manifest).without(self._removed)
        self.files: dict[str, StoredFile] = {}
        self.replaced: set[str] = set()  # the source's files whose content now has other paths
        self.lost_statuses = {model: Counter[str]() for model in source.manifest.models}

    def write(self, path: str, data: bytes | memoryview) -> None:
        self.files[path] = write_file(self._folder, path, data)

    def write_embeddings(self, model: str) -> None:
        """Each part that loses a node, in every format that the source has. The others are copied as they are."""
        source = self._source
        has_vectors = source.manifest.models[model].dim > 0
        formats = [each for each in ("npy", "word2vec", "euler", "graph4rec") if source.under(f"{model}/{each}")]
        for kind, deleted in self._deleted.items():
            for file in source.under(f"{model}/{'embeddings' if has_vectors else 'state'}/{kind}"):
                table = read_table(source.folder, file)
                goes = indices_in(table["id"], deleted) >= 0
                self.lost_statuses[model].update(table["status"].filter(goes).to_pylist())
                if has_vectors and goes.any():
                    self._write_part(model, kind, file, table.filter(~goes), ["parquet", *formats])

    def _write_part(self, model: str, kind: str, file: StoredFile, table: pa.Table, formats: list[str]) -> None:
        number = int(file.path.removesuffix(".parquet").rpartition("-")[2])
        ids, vectors, statuses = table["id"].combine_chunks(), as_matrix(table["vector"]), table["status"]
        for format in formats:
            for path, data in encode_part(format, kind, number, ids, vectors, statuses):
                self.write(f"{model}/{path}", data)

    def write_weights(self, model: str) -> None:
        source, removed = self._source, {kind: np.array(each, np.int64) for kind, each in self.gaps.indices.items()}
        if (path := Weights.path(model)) in source.files:
            weights = Weights.of(source.folder, model)
            emptied = emptied_histories(source.folder, weights, removed)
            self._replace_arrays(path, weights, f"{model}/state/network-weights", dict(emptied))
        for name in list_names(source.manifest, model):
            if (path := ListRules.path(model, name)) in source.files:
                rules = ListRules.read(source.folder / path)
                emptied = emptied_rules(source.folder, rules, removed)
                self._replace_arrays(path, rules, ListRules.folder(model, name), dict(emptied))

    def _replace_arrays(self, path: str, record: Weights | ListRules, folder: str, arrays: dict[str, Any]) -> None:
        written = write_weights(self._folder, folder, arrays)
        for name, stored in written.items():
            self.replaced.update(part.path for part in record.arrays[name].parts)
            self.files |= {part.path: StoredFile(**part.model_dump()) for part in stored.parts}
        if written:
            self.write(path, record.model_copy(update={"arrays": record.arrays | written}).to_bytes())

    def cleaned(self, path: str) -> bytes | memoryview:
        source = self._source
        match path.split("/"):
            case ["nodes", kind, _] if kind in self._deleted:
                nodes = self._without_nodes(path, kind)
                indices = renumbered(nodes["index"].to_numpy(), self._removed[kind])
                return parquet_bytes(pa.table({"id": nodes["id"], "index": indices}))
            case ["nodes.sorted", kind, _] if kind in self._deleted:
                return directory_bytes(self._without_nodes(path, kind))
            case [_, "state" | "predictions", kind, _] | [_, "relations", _, kind, _] if kind in self._deleted:
                return parquet_bytes(self._without_nodes(path, kind), "none")
            case [model, "topk", name, _]:
                owners, entries = source.list_types(model, name)
                lists = without_rows(self._without_nodes(path, owners), "user", self._ids(USER))
                return parquet_bytes(without_entries(lists, self._ids(entries)))
            case [model, "defaults", file_name]:
                _, entries = source.list_types(model, file_name.removesuffix(".parquet"))
                return parquet_bytes(without_entries(read_table(source.folder, source.files[path]), self._ids(entries)))
            case [model, "index", name, _] if (entries := source.list_types(model, name)[1]) in self._removed:
                return index_without(source.read(path), self._removed[entries])
        return source.read(path)

    def _ids(self, kind: str) -> pa.Array:
        return self._deleted.get(kind, _NO_IDS)

    def _without_nodes(self, path: str, kind: str) -> pa.Table:
        return without_rows(read_table(self._source.folder, self._source.files[path]), "id", self._ids(kind))

    def _indices_of(self, kind: str) -> Array:
        """The published indices of the type's deleted nodes, ascending."""
        parts = (read_table(self._source.folder, file) for file in self._source.under(f"nodes/{kind}"))
        found = [part["index"].to_numpy()[indices_in(part["id"], self._deleted[kind]) >= 0] for part in parts]
        return np.concatenate([np.empty(0, np.int64), *found])
