"""A file or folder on any fsspec filesystem, with the two kinds of write that the pipeline relies on."""

import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from fsspec.implementations.local import LocalFileSystem

from graphmill.errors import InputError, printable
from graphmill.store import renaming
from graphmill.store.drivers import connect, exists, has_folders
from graphmill.store.remote_file import RemoteFile
from graphmill.store.retries import OutageError, retrying

Result = TypeVar("Result")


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
        """Return the fsspec filesystem and the path within it. Both may hold secrets."""
        if "\0" in self.url:
            raise InputError(f"{printable(self.url)}: a path cannot hold a NUL character.\nFix the path.")
        if "://" not in self.url:
            return LocalFileSystem(), os.path.abspath(self.url)
        return retrying(self.url, lambda: connect(self.url), reaches_server=False)

    def call(self, action: Callable[[Any, str], Result]) -> Result:
        """Give `action` the filesystem and the path, and retry it on transient remote errors."""
        filesystem, path = self.resolve()
        if isinstance(filesystem, LocalFileSystem):
            return action(filesystem, path)
        return retrying(self.url, lambda: action(filesystem, path))

    @property
    def local_path(self) -> Path | None:
        filesystem, path = self.resolve()
        return Path(path) if isinstance(filesystem, LocalFileSystem) else None

    def exists(self) -> bool:
        return self.call(exists)

    def children(self) -> list["Location"]:
        """List a folder in name order, without hidden entries. A missing folder is empty."""

        def entries(filesystem: Any, path: str) -> set[str]:
            return {entry.rstrip("/") for entry in filesystem.ls(path, detail=False)} - {path.rstrip("/")}

        try:
            names = sorted(entry.rpartition("/")[2] for entry in self.call(entries))
        except FileNotFoundError:
            return []
        return [self / name for name in names if not name.startswith(".")]

    def open(self) -> BinaryIO:
        if path := self.local_path:
            return path.open("rb")
        return cast(BinaryIO, RemoteFile(self.url))

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        return cast(bytes, self.call(lambda filesystem, path: filesystem.cat_file(path, start=start, end=stop)))

    def write(self, data: bytes | memoryview) -> None:
        """Write or replace the file. Readers see all of it or none."""
        self.call(partial(_put, data=data, exclusive=False))

    def create(self, data: bytes) -> bool:
        """Write the file unless it exists. Of several racing callers whose data differ, exactly one gets True."""
        try:
            self.call(partial(_put, data=data, exclusive=True))
        except OSError as error:
            # Object stores do not agree on the error for a key that is taken.
            if isinstance(error, OutageError) or not self.exists():
                raise
            # If the reply to our write was lost, the driver's second try found the file that the first made.
            return not self.local_path and self.read() == data
        return True

    def delete(self) -> None:
        """Remove the file or the whole folder, if it is there."""
        with suppress(FileNotFoundError):
            self.call(_delete)


def _delete(filesystem: Any, path: str) -> None:
    if has_folders(filesystem) and not isinstance(filesystem, LocalFileSystem):
        renaming.release(filesystem, path)
        if not exists(filesystem, path):  # not every driver raises FileNotFoundError for that
            return
    filesystem.rm(path, recursive=True)
    if filesystem.async_impl:
        # s3fs says nothing of the keys that a bulk delete was refused. Deleting each alone raises the reason.
        for name in filesystem.find(path):
            with suppress(FileNotFoundError):
                filesystem.rm_file(name)


def _put(filesystem: Any, path: str, data: bytes | memoryview, exclusive: bool) -> None:
    if isinstance(filesystem, LocalFileSystem):
        _put_local(Path(path), data, exclusive)
    elif has_folders(filesystem):
        (renaming.create if exclusive else renaming.write)(filesystem, path, bytes(data))
    else:
        filesystem.pipe_file(path, bytes(data), mode="create" if exclusive else "overwrite")


def _put_local(path: Path, data: bytes | memoryview, exclusive: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if exclusive:
            os.link(temporary, path)
        else:
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary)
            os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
