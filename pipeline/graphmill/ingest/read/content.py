"""A file's compression, format and encoding, detected from its first bytes and not from its name."""

import bz2
import gzip
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import pyarrow as pa

from graphmill.errors import InputError
from graphmill.store.location import Location
from graphmill.store.remote_file import RemoteFile

START_BYTES = 8192

_COMPRESSIONS: dict[str, tuple[bytes, Callable[[BinaryIO], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
    "zstd": (rb"\x28\xb5\x2f\xfd", lambda file: pa.CompressedInputStream(file, "zstd")),
    "deflate": (rb"x[\x9c\xda]", lambda file: pa.CompressedInputStream(file, "gzip")),  # which reads zlib too
    "lz4": (rb"\x04\x22\x4d\x18", lambda file: pa.CompressedInputStream(file, "lz4")),
}
# bz2 and pyarrow raise a bare OSError, so only the message tells damage from a network error that a retry may fix.
_DAMAGE = re.compile(r"compress|inflate|Invalid data stream", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00\x02-\x08\x0e-\x19]")
# Hadoop's block formats have no magic bytes, so only a name can tell them from other binary files.
_HADOOP_CODEC = re.compile(r"\.(snappy|lzo|lzo_deflate|lz4|deflate)$")
_UNSUPPORTED = {
    rb"\x80[\x02-\x05]|\([dl]p\d+\n": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"PK\x03\x04": "a zip archive (or an Excel, npz or PyTorch file)",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"\x89HDF": "an HDF5 file",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"SQLite format 3\x00": "an SQLite database",
    rb"ARROW1\x00": "an Arrow (Feather) file",
    rb"Obj\x01.{1,200}avro": "an Avro file",
    rb"RCF\x01": "a Hive RCFile",
    rb"\xff\x06\x00\x00sNaPpY": "a Snappy stream",
    rb"SEQ\x06": "a Hadoop sequence file",
    rb"%PDF-\d": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb".{257}ustar[\x00 ]": "a tar archive",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype html)": "an XML or HTML document",
    rb"version https://git-lfs": "a Git LFS pointer in place of the data",
}


def compression_of(start: bytes) -> str | None:
    return next((name for name, (magic, _) in _COMPRESSIONS.items() if re.match(magic, start)), None)


def typed_format_of(start: bytes) -> str | None:
    # A text file may well start with an ID such as "ORCL".
    if not _CONTROL.search(start):
        return None
    return "parquet" if start.startswith(b"PAR1") else "orc" if start.startswith(b"ORC") else None


@contextmanager
def open_content(url: str, compression: str | None = None) -> Iterator[BinaryIO]:
    """Open a file for its uncompressed bytes, and explain any damage met while reading them."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(Location(url).open())
        except (FileNotFoundError, PermissionError) as error:
            reason = "it is no longer there" if isinstance(error, FileNotFoundError) else "permission denied"
            raise InputError(f"{url}: cannot be opened: {reason}.\nFix that, and run again.") from error
        stack.enter_context(_reraising_storage_error(file))
        if compression is None:
            yield file
            return
        try:
            yield stack.enter_context(_COMPRESSIONS[compression][1](file))
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            bare = isinstance(error, OSError) and not isinstance(error, gzip.BadGzipFile)
            if bare and not _DAMAGE.search(str(error)):
                raise
            raise InputError(
                f"{url}: the {compression} data is truncated or damaged ({error}).\nCopy or export the file again."
            ) from error


@contextmanager
def _reraising_storage_error(file: BinaryIO) -> Iterator[None]:
    """If a read failed, report that, and not the damage that a decoder took it for."""
    try:
        yield
    except Exception:
        if isinstance(file, RemoteFile) and file.fault:
            raise file.fault from None
        raise


def reject_unsupported(url: str, start: bytes) -> None:
    """Name a file that is in a format which we do not read."""
    for magic, kind in _UNSUPPORTED.items():
        if re.match(magic, start, re.DOTALL):
            raise InputError(
                f"{url}: seems to be {kind}. Input must be delimited text, JSON Lines, Parquet or ORC.\n"
                "Convert it, or leave it out with a glob such as *.tsv."
            )
    if (codec := _HADOOP_CODEC.search(url)) and _CONTROL.search(start):
        raise InputError(
            f"{url}: is compressed with Hadoop's {codec[1]} codec, which only Hadoop and Spark read.\n"
            "Write the files with gzip or zstd, unpack them with hdfs dfs -text, or let Spark read them "
            "with sql: SELECT * FROM csv.`FOLDER`."
        )


def text_encoding(start: bytes, setting: str) -> str:
    """A byte-order mark decides, and then the setting. A legacy encoding is never guessed: that would rename nodes."""
    detected = json.detect_encoding(start)
    if setting == "auto" or detected in ("utf-8-sig", "utf-16", "utf-32"):
        return detected.removesuffix("-sig")
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(setting, setting)


def undecodable(url: str, line: int, error: UnicodeDecodeError, encoding: str) -> InputError:
    data = bytes(error.object)
    start = data.rfind(b"\n", 0, error.start) + 1
    value = repr(data[start : start + 60].splitlines()[0])[1:]
    return InputError(
        f"{url} line {line}: {value} is not {encoding} text.\n"
        "If this is a text file, set encoding to the one that it was saved in, such as cp1252 or gb18030."
    )
