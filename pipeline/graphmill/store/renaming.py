"""Atomic and exclusive writes on remote filesystems with real folders, such as SFTP or WebHDFS.

There fsspec writes in place, so a reader may see half a file, and its "create" mode only looks before it writes.
"""

import posixpath
import uuid
from contextlib import suppress
from typing import Any

from graphmill.store.drivers import exists


def write(filesystem: Any, path: str, data: bytes) -> None:
    filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
    temporary = _hidden(path, uuid.uuid4().hex)
    try:
        filesystem.pipe_file(temporary, data)
        with suppress(FileExistsError):
            filesystem.mv(temporary, path)
        if exists(filesystem, temporary):  # some decline to rename onto a file, WebHDFS silently
            filesystem.rm(path)
            filesystem.mv(temporary, path)
    except BaseException:
        with suppress(OSError):
            filesystem.rm(temporary)
        raise


def create(filesystem: Any, path: str, data: bytes) -> None:
    """Raise FileExistsError unless the file is now `data`.

    A rename may replace a file, but never a folder with something in it. So callers race to rename a folder that
    holds their data twice. One copy stays, to tell who won. Each caller tries to move the other into place, in case
    the winner has died, and only one of those moves can happen.
    """
    if exists(filesystem, path):
        raise FileExistsError(path)
    temporary, claim = _hidden(path, uuid.uuid4().hex), _hidden(path, "claim")
    filesystem.makedirs(temporary, exist_ok=True)
    try:
        filesystem.pipe_file(f"{temporary}/data", data)
        filesystem.pipe_file(f"{temporary}/file", data)
        filesystem.mv(temporary, claim)
    except OSError:
        if not exists(filesystem, f"{claim}/data"):
            raise
    finally:
        with suppress(OSError):
            if exists(filesystem, temporary):
                filesystem.rm(temporary, recursive=True)
    winner = filesystem.cat_file(f"{claim}/data")
    try:
        filesystem.mv(f"{claim}/file", path)
    except OSError:
        if exists(filesystem, f"{claim}/file"):
            raise
    if not exists(filesystem, path):  # it was deleted and its claim was not, or the claim holds only one copy
        write(filesystem, path, winner)
    if winner != data:
        raise FileExistsError(path)


def release(filesystem: Any, path: str) -> None:
    """Let a file that is about to be deleted be created again."""
    if exists(filesystem, claim := _hidden(path, "claim")):
        filesystem.rm(claim, recursive=True)


def _hidden(path: str, ending: str) -> str:
    folder, name = posixpath.split(path.rstrip("/"))
    return posixpath.join(folder, f".{name}.{ending}")
