"""Which IDs a published version holds, and of which types the IDs in each of its files are."""

import html
import re
from collections.abc import Iterator
from functools import cache

import pyarrow as pa
import yaml

from graphmill.config.sessions import USER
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

    def ids(self, kind: str) -> Iterator[pa.Array]:
        """Every ID of a type that any file has, as text, a file at a time. Some come more than once."""
        nodes = self.under(f"nodes/{kind}")
        columns = [(file, "id") for file in nodes]
        for model in self.manifest.models:
            columns += [(file, "id") for file in self.under(f"{model}/state/{kind}")[len(nodes) :]]  # carried
            # The users of a click log have lists, and need not be nodes.
            for file in self.under(f"{model}/topk") if kind == USER else ():
                owners, _ = self.list_types(model, file.path.split("/")[2])
                columns.append((file, "id" if owners == USER else "user"))
        for file, column in columns:
            table = read_table(self.folder, file, [column])
            if column in table.column_names:
                yield table[column].drop_null().cast(pa.large_string()).combine_chunks()

    def quoted(self) -> pa.Array:
        """What the report's messages quote, which may be IDs that became no node."""
        report = self.read("report.html").decode() if "report.html" in self.files else ""
        return pa.array(map(html.unescape, _QUOTED.findall(report)), pa.string())
