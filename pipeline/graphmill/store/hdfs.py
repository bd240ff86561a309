"""HDFS through hdfs-native, which needs no JVM.

Its own fsspec driver will not do: that waits for ever on a NameNode that hangs, writes files in place, cuts a name at
`?`, `#` or `;`, and raises RuntimeError for denied access and for an outage alike.
"""

import ctypes
import os
import posixpath
import re
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from hdfs_native import Client, FileReader, FileStatus, WriteOptions

from graphmill.errors import InputError
from graphmill.store import hadoop_settings
from graphmill.store.retries import within

Result = TypeVar("Result")

_CALL_SECONDS = 15
_TRANSFER_SECONDS = 45  # for one chunk, with time to give up on a DataNode and try another
_CHUNK_BYTES = 8 << 20
_PAGE_ENTRIES = 1000
_POOLED_SECONDS = 3  # how long hdfs-native keeps a connection to a DataNode for the next read
_OWN_SETTINGS = {
    # Each NameNode is asked at once. Waiting is left to `retrying`, which has a deadline and says why it waits.
    "dfs.client.failover.max.attempts": "5",
    "dfs.client.failover.sleep.base.millis": "10",
    "dfs.client.socket-timeout": "15000",
}
# hdfs-native gives the kind of an error only in its text. The first pattern that matches decides.
_ERRORS: dict[str, type[Exception]] = {
    r"ParentNotDirectory|is not a directory": NotADirectoryError,
    r"AccessControl|Authorization|InvalidToken|SASL|Sasl|GSS": PermissionError,
    r"Standby|SafeMode|Retriable|NotReplicatedYet|LeaseExpired|could only be (replicated|written)": ConnectionError,
    r"^(DataTransferError|BlocksNotFound|OperationFailed)": ConnectionError,
    r"InvalidPath|InvalidArgument|Invalid file name|UrlParseError|XmlParseError": InputError,
}
_USER_VARIABLE = "HADOOP_USER_NAME"

_connected: dict[str, "Hdfs"] = {}
_own_user = os.environ.get(_USER_VARIABLE, "")
_users: set[str] = set()
_reads_resume_at = 0.0


def connect_hdfs(url: str) -> tuple["Hdfs", str]:
    scheme, _, rest = url.partition("://")
    user, _, address = rest.partition("/")[0].rpartition("@")
    _act_as(user or _own_user)
    if (root := f"{scheme}://{address}") not in _connected:
        _connected[root] = Hdfs(root)
    return _connected[root], Hdfs._strip_protocol(url)


class Hdfs(AbstractFileSystem):  # type: ignore[misc]
    """One for each cluster and process, shared by its threads. Every call has a deadline."""

    protocol = ("hdfs", "viewfs")
    root_marker = "/"
    cachable = False

    def __init__(self, root: str, **options: Any) -> None:
        super().__init__(**options)
        self._settings = hadoop_settings.read_settings() | _OWN_SETTINGS
        self._settings |= hadoop_settings.without_observers(self._settings)
        self._root = hadoop_settings.locate(root, self._settings)
        if not self._root:
            raise InputError(
                f"{root}/ names no NameNode, and neither does fs.defaultFS.\nWrite hdfs://namenode:8020/path, or set "
                "HADOOP_CONF_DIR to the folder that holds core-site.xml and hdfs-site.xml."
            )
        self._mounts = hadoop_settings.mount_points(self._root, self._settings)
        self._settings |= hadoop_settings.native_mount_table(self._root, self._settings)
        self._permissions = hadoop_settings.allowed_permissions(self._settings)
        self._leftovers: set[str] = set()
        self._turns = 0
        self._client = self._new_client()

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return posixpath.normpath("/" + re.sub(r"^\w+://[^/]*", "", path).lstrip("/"))

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return _entry(self._call(partial(self._client.get_file_info, self._mounted(path))))

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        listing = self._client.list_status(self._mounted(path))
        entries: list[dict[str, Any]] = []
        while page := self._call(lambda: list(islice(listing, _PAGE_ENTRIES))):
            entries += map(_entry, page)
        return entries if detail else [entry["name"] for entry in entries]

    def rm(self, path: str, recursive: bool = False, maxdepth: None = None) -> None:
        self._call(partial(self._client.delete, self._mounted(path), recursive))

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        return self._fetch(self._reader(path), start, end)

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **_: Any) -> None:
        """Write a hidden temporary file and rename it. The rename is atomic, and fails if it may not overwrite."""
        # A rename that passed its deadline may still be carried out, over a newer file, unless its source is gone.
        for temporary in list(self._leftovers):
            self._discard(temporary)
        path = self._mounted(path)
        temporary = posixpath.join(posixpath.dirname(path), f".{posixpath.basename(path)}.{uuid.uuid4().hex}")
        try:
            self._write(temporary, value)
            self._call(partial(self._client.rename, temporary, path, overwrite=mode == "overwrite"))
        except (ConnectionError, TimeoutError):
            self._leftovers.add(temporary)
            raise
        except BaseException:
            self._discard(temporary)
            raise

    def _open(self, path: str, mode: str = "rb", block_size: int | None = None, **_: Any) -> "_File":
        if mode != "rb":
            raise NotImplementedError("a file is written whole, with pipe_file")
        reader = self._reader(path)
        file = _File(self, path, block_size=block_size, size=len(reader))
        file.reader, file.details = reader, self.info(path)
        return file

    def _reader(self, path: str) -> FileReader:
        return self._call(partial(self._client.read, self._mounted(path)))

    def _fetch(self, reader: FileReader, start: int | None, end: int | None) -> bytes:
        time.sleep(max(0, _reads_resume_at - time.monotonic()))
        start, end, _ = slice(start, end).indices(len(reader))
        return b"".join(
            self._call(partial(reader.read_range, offset, min(_CHUNK_BYTES, end - offset)), _TRANSFER_SECONDS)
            for offset in range(start, end, _CHUNK_BYTES)
        )

    def _write(self, path: str, data: bytes) -> None:
        # hdfs-native applies neither the umask nor the client's replication factor.
        replication = int(self._settings.get("dfs.replication", 0)) or None
        options = WriteOptions(permission=self._permissions & 0o666, replication=replication)
        self._call(partial(self._client.mkdirs, posixpath.dirname(path), self._permissions, create_parent=True))
        # The writer that wraps this one closes the file when it is collected, which is a call with no deadline.
        writer = self._call(partial(self._client.inner.create, path, options))
        for offset in range(0, len(data), _CHUNK_BYTES):
            self._call(partial(writer.write, data[offset : offset + _CHUNK_BYTES]), _TRANSFER_SECONDS)
        self._call(writer.close, _TRANSFER_SECONDS)

    def _discard(self, temporary: str) -> None:
        with suppress(PermissionError, NotADirectoryError, InputError):  # then it was never made
            self.rm(temporary)
        self._leftovers.discard(temporary)

    def _call(self, action: Callable[[], Result], seconds: float | None = None) -> Result:
        def translated() -> Result:
            try:
                return action()
            except BaseException as error:  # a panic in Rust is no Exception
                raise self._translate(error) from None

        client = self._client
        try:
            return within(seconds or _CALL_SECONDS, translated, self._root)
        except TimeoutError:
            if self._client is client:  # it would stay with the NameNode that hangs, even if another has taken over
                self._turns += 1
                self._client = self._new_client()
            raise

    def _new_client(self) -> Client:
        try:
            client = Client(self._root, hadoop_settings.rotate_namenodes(self._settings, self._turns))
        except RuntimeError as error:
            raise InputError(
                f"Hadoop's settings for {self._root} cannot be used: {error}\n"
                "Check core-site.xml and hdfs-site.xml in HADOOP_CONF_DIR."
            ) from None
        # Its destructor must never run: in a forked child, as when pyspark starts Java, it would wait for threads that
        # only the parent has. A reference in a module would not do, since Python drops those as the child exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(client))
        return client

    def _mounted(self, path: str) -> str:
        path = self._strip_protocol(path)
        mount = max((mount for mount in self._mounts if f"{path}/".startswith(mount)), key=len, default=None)
        if not mount:
            raise FileNotFoundError(f"{path} is outside the mount points of {self._root}: {', '.join(self._mounts)}")
        if not self._mounts[mount].startswith("hdfs://"):
            raise InputError(f"{self._root}{path} is mounted from {self._mounts[mount]}.\nGive that URL instead.")
        return path

    def _translate(self, error: BaseException) -> Exception:
        message = re.split(r"\n|\\n", str(error))[0]  # the rest is Java's stack trace
        if isinstance(error, FileNotFoundError | FileExistsError | IsADirectoryError):
            return type(error)(message)
        if isinstance(error, OSError):
            hint = " (a nameservice needs HADOOP_CONF_DIR)" * ("lookup address" in message)
            return ConnectionError(f"{self._root} cannot be reached: {message}{hint}")
        kind = next((kind for pattern, kind in _ERRORS.items() if re.search(pattern, message)), OSError)
        message = re.sub(r'^\w*RPCError\("(?:\w+\.)*([\w$]+)", "', r"\1: ", message).replace('\\"', '"')[:500]
        return kind(f"{self._root}: {message}\nFix the path." if kind is InputError else message)


class _File(AbstractBufferedFile):  # type: ignore[misc]
    reader: FileReader

    def _fetch_range(self, start: int, end: int) -> Any:
        return self.fs._fetch(self.reader, start, end)


def _entry(status: FileStatus) -> dict[str, Any]:
    kind = "directory" if status.isdir else "file"
    return {"name": status.path, "size": status.length, "type": kind, "mtime": status.modification_time / 1000}


def _act_as(user: str) -> None:
    """hdfs-native takes the user from the environment, each time that it connects."""
    if others := _users - {user}:
        first, second = (f'"{name}"' if name else "the default user" for name in (others.pop(), user))
        raise InputError(
            f"The HDFS URLs name both {first} and {second}, and hdfs-native acts as one user only.\n"
            f"Name the same user in all of them, or name none and set {_USER_VARIABLE}."
        )
    if user and not _users:
        os.environ[_USER_VARIABLE] = user
    _users.add(user)


def _after_fork() -> None:
    """The child has none of the clients' threads, and must not read through the parent's pooled connections."""
    global _reads_resume_at
    if _connected:
        _reads_resume_at = time.monotonic() + _POOLED_SECONDS
    _connected.clear()


os.register_at_fork(after_in_child=_after_fork)
