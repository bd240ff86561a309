"""A remote file whose reading goes on from the same byte after the connection breaks."""

import io
import os
from contextlib import suppress
from typing import Any

from graphmill.store.drivers import connect
from graphmill.store.retries import StorageError, retrying

# s3fs would fetch 50 MiB to answer the first read, and most files are first opened only to be sniffed.
_BLOCK_BYTES = 8 << 20


class RemoteFile(io.RawIOBase):
    mode = "rb"

    def __init__(self, url: str) -> None:
        self.url = url
        # Decoders pass on what a read raised as an error of their own, as if the data were damaged.
        self.fault: Exception | None = None
        self._file: Any = None
        self._position = self._size = 0
        self._identity: tuple[int | None, object] | None = None
        retrying(url, self._open)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def read(self, size: int | None = -1, /) -> bytes:
        try:
            data = retrying(self.url, lambda: self._read(size), reaches_server=False)
        except Exception as error:
            self.fault = error
            raise
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any, /) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._drop()
        super().close()

    def _open(self) -> None:
        filesystem, path = connect(self.url)
        file = filesystem.open(path, "rb", block_size=_BLOCK_BYTES)
        details = getattr(file, "_details", None) or {}
        size = file.size if hasattr(file, "size") else filesystem.size(path)
        identity = (size, next((details[key] for key in ("ETag", "etag", "mtime") if key in details), None))
        if self._identity not in (None, identity):
            raise StorageError(f"{self.url}: changed while it was being read. Run again once it is complete.")
        self._file, self._identity, self._size = file, identity, size or 0

    def _read(self, size: int | None) -> bytes:
        if self._file is None:
            self._open()
        try:
            if self._file.tell() != self._position:
                self._file.seek(self._position)
            return bytes(self._file.read() if size is None or size < 0 else self._file.read(size))
        except Exception:
            self._drop()
            raise

    def _drop(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(Exception):  # its connection may be the broken one
                file.close()
