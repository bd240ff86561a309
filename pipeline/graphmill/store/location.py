"""A file or folder on any fsspec filesystem, with the two kinds of write that the pipeline relies on."""

import os
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem

from graphmill.errors import InputError

_EXTRAS = {"s3": "s3", "s3a": "s3"}


@dataclass(frozen=True, order=True)
class Location:
    """A local path or a URL. It holds no connection, so it can travel to other processes."""

    url: str

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.url

    @property
    def name(self) -> str:
        return self.url.rstrip("/").rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.url.rstrip("/").rpartition("/")[0])

    def resolve(self) -> tuple[Any, str]:
        """Return the fsspec filesystem and the path within it."""
        if "://" not in self.url:
            return LocalFileSystem(), os.path.abspath(self.url)
        protocol = self.url.partition("://")[0]
        try:
            # Other processes write here too, so a cached listing would be a wrong one.
            filesystem, path = fsspec.core.url_to_fs(self.url, use_listings_cache=False)
        except ImportError as error:
            extra = _EXTRAS.get(protocol)
            fix = f'In a checkout of graphmill, run: pip install ".[{extra}]"' if extra else str(error)
            raise InputError(f"{self}: the driver for {protocol}:// is not installed.\n{fix}") from error
        except ValueError as error:
            raise InputError(f"{self}: {error}.\nGive a local path or a URL that fsspec knows.") from error
        return filesystem, path

    @property
    def local_path(self) -> Path | None:
        filesystem, path = self.resolve()
        return Path(path) if isinstance(filesystem, LocalFileSystem) else None

    def exists(self) -> bool:
        filesystem, path = self.resolve()
        return bool(filesystem.exists(path))

    def size(self) -> int:
        filesystem, path = self.resolve()
        return int(filesystem.size(path))

    def children(self) -> list["Location"]:
        """List a folder in name order, without hidden entries. A missing folder is empty."""
        filesystem, path = self.resolve()
        try:
            entries = {entry.rstrip("/") for entry in filesystem.ls(path, detail=False)} - {path.rstrip("/")}
        except FileNotFoundError:
            return []
        names = sorted(entry.rpartition("/")[2] for entry in entries)
        return [self / name for name in names if not name.startswith(".")]

    def open(self) -> BinaryIO:
        filesystem, path = self.resolve()
        return cast(BinaryIO, filesystem.open(path, "rb"))

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        filesystem, path = self.resolve()
        return cast(bytes, filesystem.cat_file(path, start=start, end=stop))

    def write(self, data: bytes | memoryview) -> None:
        """Write or replace the file. Readers see all of it or none."""
        self._put(data, exclusive=False)

    def create(self, data: bytes) -> bool:
        """Write the file unless it exists. Of several racing callers, exactly one gets True."""
        try:
            self._put(data, exclusive=True)
        except OSError:
            # Object stores do not agree on the error for a key that is taken.
            if self.exists():
                return False
            raise
        return True

    def delete(self) -> None:
        """Remove the file or the whole folder, if it is there."""
        filesystem, path = self.resolve()
        with suppress(FileNotFoundError):
            filesystem.rm(path, recursive=True)

    def _put(self, data: bytes | memoryview, exclusive: bool) -> None:
        filesystem, path = self.resolve()
        if isinstance(filesystem, LocalFileSystem):
            _put_local(Path(path), data, exclusive)
        else:
            filesystem.pipe_file(path, bytes(data), mode="create" if exclusive else "overwrite")


def _put_local(path: Path, data: bytes | memoryview, exclusive: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if exclusive:
            os.link(draft, path)
        else:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
