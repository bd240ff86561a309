"""Which IDs a published version holds, and of which types the IDs in each of its files are."""

import html
import re
from collections.abc import Iterator
from functools import cache

import pyarrow as pa
import yaml

from graphmill.config.sessions import SESSION, USER
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.parts import read_table
from graphmill.store.records import StoredFile, read_file

_QUOTED = re.compile(r"&#34;((?:(?!&#34;).)*)&#34; \(")  # an ID, and then its file in brackets


class Contents:
    def __init__(self, folder: Location, manifest: VersionManifest) -> None:
        self.folder, self.manifest = folder, manifest
        self.files = {file.path: file for file in manifest.files}
        self._lists = cache(lambda model: yaml.safe_load(self.read(f"configs/{model}.yaml"))["topk"])

    def read(self, path: str) -> bytes:
        return read_file(self.folder, self.files[path])

    def under(self, folder: str) -> list[StoredFile]:
        return [file for path, file in self.files.items() if path.startswith(f"{folder}/")]

    def list_types(self, model: str, name: str) -> tuple[str, str]:
        """The type of a list's owners, and that of its entries."""
        settings = self._lists(model)[name]
        return settings["from"], settings["to"]

    def carried(self, kind: str) -> list[StoredFile]:
        """The parts of each model's state that follow those of the graph's own nodes."""
        own = len(self.under(f"nodes/{kind}"))
        return [file for model in self.manifest.models for file in self.under(f"{model}/state/{kind}")[own:]]

    def ids(self, kind: str, only_carried: bool = False) -> pa.Array:
        """The distinct IDs of a type that any file has, as text."""
        columns = [(file, "id") for file in self.carried(kind)]
        if not only_carried:
            columns += [(file, "id") for file in self.under(f"nodes/{kind}")]
            columns += self._user_columns() if kind == USER else []
        tables = (read_table(self.folder, file, [column]) for file, column in columns)
        found = (column.cast(pa.large_string()).unique() for table in tables for column in table.columns)
        return pa.chunked_array(found, pa.large_string()).unique().drop_null()

    def _user_columns(self) -> Iterator[tuple[StoredFile, str]]:
        """The users of a click log have lists, and need not be nodes. A list may lack the column `user`."""
        for model in self.manifest.models:
            for file in self.under(f"{model}/topk"):
                owners, _ = self.list_types(model, file.path.split("/")[2])
                if owners in (USER, SESSION):
                    yield file, "id" if owners == USER else "user"

    def quoted(self) -> pa.Array:
        """What the report's messages quote, which may be IDs that became no node."""
        report = self.read("report.html").decode() if "report.html" in self.files else ""
        return pa.array(map(html.unescape, _QUOTED.findall(report)), pa.string())
