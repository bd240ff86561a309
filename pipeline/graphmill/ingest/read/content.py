"""What a file holds, judged by its first bytes and not by its name."""

import bz2
import codecs
import gzip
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
    "lz4": (rb"\x04\x22\x4d\x18", lambda file: pa.CompressedInputStream(file, "lz4")),
}
# bz2 and pyarrow raise a bare OSError, which only its words tell from a network fault that a retry may mend.
_DAMAGE = re.compile(r"compress|Invalid data stream", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00\x02-\x08\x0e-\x19]")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_FOREIGN = {
    rb"\x80[\x02-\x05]|\([dl]p\d+\n": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"PK\x03\x04": "a zip archive (or an Excel, npz or PyTorch file)",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"\x89HDF": "an HDF5 file",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"SQLite format 3\x00": "an SQLite database",
    rb"ARROW1\x00": "an Arrow (Feather) file",
    rb"Obj\x01.{1,200}avro": "an Avro file",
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
            raise InputError(f"{url}: cannot be opened: {reason}.\nMend that, and run again.") from error
        stack.enter_context(_blaming_storage(file))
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
def _blaming_storage(file: BinaryIO) -> Iterator[None]:
    """If a read failed, report that, and not the damage that a decoder took it for."""
    try:
        yield
    except Exception:
        if isinstance(file, RemoteFile) and file.fault:
            raise file.fault from None
        raise


def text_encoding(url: str, start: bytes, setting: str) -> str:
    """Return the encoding to read with, or refuse a file that is not text.

    Legacy encodings are suggested and never assumed: short IDs are too little evidence, and a wrong guess
    would rename nodes from one day to the next.
    """
    for magic, kind in _FOREIGN.items():
        if re.match(magic, start, re.DOTALL):
            raise _not_a_table(url, kind)
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    if setting != "auto":
        return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(setting, setting)
    if _CONTROL.search(start):
        for encoding in ("utf-16-le", "utf-16-be"):
            if re.fullmatch(r"[\t\r\n -\xff]+", start[:16].decode(encoding, "replace")):
                raise InputError(f"{url}: seems to be UTF-16 text with no byte-order mark.\nSet encoding: {encoding}.")
        if len(_CONTROL.findall(start)) * 50 > len(start):
            raise _not_a_table(url, "a binary file")
    return "utf-8"


def undecodable(url: str, line: int, error: UnicodeDecodeError, encoding: str) -> InputError:
    from charset_normalizer import from_bytes

    data = bytes(error.object)
    around = data[data.rfind(b"\n", 0, error.start) + 1 :][:START_BYTES]
    guess = from_bytes(around, cp_isolation=["cp1252", "gb18030", "cp932", "cp949", "big5", "cp1251"]).best()
    hint = f" This one may be {guess.encoding}." if guess else ""
    value = repr(around.splitlines()[0][:60])[1:]
    return InputError(
        f"{url} line {line}: {value} is not {encoding} text.\n"
        f"Set encoding to the one that the file was saved in, such as cp1252 or gb18030.{hint}"
    )


def _not_a_table(url: str, kind: str) -> InputError:
    return InputError(
        f"{url}: seems to be {kind}. Input must be delimited text, JSON Lines, Parquet or ORC.\n"
        "Convert it, or leave it out with a glob such as *.tsv."
    )
