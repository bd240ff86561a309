"""Iceberg's metadata and manifests, read for pyiceberg through fsspec, with the credentials of any other file."""

import re
from io import BytesIO
from typing import Any, NoReturn

from pyiceberg.avro.file import AvroFile
from pyiceberg.io import FileIO, InputFile, InputStream

from graphmill.ingest.read.content import compression_of, open_content
from graphmill.ingest.read.lake.snapshot import outside_url

_VARIANT = re.compile(rb'("(?:type|element|value)"\s*:\s*)"variant"')


def read_metadata_json(url: str) -> bytes:
    with open_content(url) as content:
        compression = compression_of(content.read(16))
    with open_content(url, compression) as content:
        return without_variants(content.read())


def without_variants(metadata: bytes) -> bytes:
    """pyiceberg would refuse the whole table for one column of that type."""
    return _VARIANT.sub(rb'\1"unknown"', metadata)


def without_scheme(path: str) -> str:
    """One table's writers may say s3:// or s3a://, and file:/ or file:///."""
    return re.sub(r"^(\w+:)?/*", "", path).rstrip("/")


class _ReadOnly(FileIO):
    def new_output(self, location: str) -> NoReturn:
        raise NotImplementedError("graphmill never writes to a table")

    def delete(self, location: object) -> NoReturn:
        raise NotImplementedError("graphmill never writes to a table")


class MetadataStorage(_ReadOnly):
    """For a catalog, which reads the metadata file that it points at."""

    def new_input(self, location: str) -> InputFile:
        return _Fetched("metadata.json", read_metadata_json(outside_url("", location)))


class ManifestStorage(_ReadOnly):
    """The table is at `root`. If it was moved or copied, its metadata still names the old `location`."""

    def __init__(self, root: str, location: str) -> None:
        super().__init__()
        self._root, self._old_root = root, f"{without_scheme(location)}/"

    def url(self, path: str) -> str:
        if (bare := without_scheme(path)).startswith(self._old_root):
            return f"{self._root}/{bare.removeprefix(self._old_root)}"
        return outside_url(self._root, path)

    def new_input(self, location: str) -> InputFile:
        with open_content(self.url(location)) as file:
            data = file.read()
        fetched = _Fetched(location, data)
        # pyiceberg would take an Avro file that is cut short for one with fewer entries.
        with AvroFile[Any](fetched) as avro:
            if not data.endswith(avro.header.sync):
                raise ValueError(f"{self.url(location)} is cut short")
        return fetched


class _Fetched(InputFile):
    def __init__(self, location: str, data: bytes) -> None:
        super().__init__(location)
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def exists(self) -> bool:
        return True

    def open(self, seekable: bool = True) -> InputStream:
        return BytesIO(self._data)
