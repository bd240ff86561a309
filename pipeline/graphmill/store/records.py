"""JSON documents with a format version, and files with a checksum."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from graphmill.errors import GraphmillError, InputError
from graphmill.store.location import Location

MAX_FILE_BYTES = 256 << 20


class DamagedError(GraphmillError):
    """A stored file is not what its manifest says."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Document(Record):
    """A record that is stored as a file of its own."""

    FORMAT_VERSION: ClassVar[int] = 1

    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, location: Location) -> Self:
        try:
            fields = json.loads(location.read())
            if (found := fields["format_version"]) > cls.FORMAT_VERSION:
                raise InputError(
                    f"{location} has format version {found}, and this graphmill reads up to "
                    f"{cls.FORMAT_VERSION}. Upgrade graphmill."
                )
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise DamagedError(f"{location} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedError(f"{location} is damaged: {str(error).splitlines()[0]}") from error

    @classmethod
    def find(cls, location: Location) -> Self | None:
        try:
            return cls.read(location)
        except FileNotFoundError:
            return None

    @classmethod
    def find_intact(cls, location: Location) -> Self | None:
        """Like `find`, for a caller that takes a damaged file for a missing one."""
        try:
            return cls.find(location)
        except DamagedError:
            return None

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


class StoredFile(Record):
    path: str  # relative to the folder of the manifest that lists it
    size: int
    sha256: str


def write_file(root: Location, path: str, data: bytes | memoryview) -> StoredFile:
    if len(data) > MAX_FILE_BYTES:
        raise GraphmillError(f"{root / path} would have {len(data):,} bytes, over the limit of 256 MiB.")
    (root / path).write(data)
    return describe_file(path, data)


def describe_file(path: str, data: bytes | memoryview) -> StoredFile:
    return StoredFile(path=path, size=len(data), sha256=hashlib.sha256(data).hexdigest())


def read_file(root: Location, file: StoredFile, crc32: int | None = None) -> bytes:
    """Read a whole file, and check it against its manifest, or against `crc32` in place of its SHA-256."""
    location = root / file.path
    try:
        data = location.read()
    except FileNotFoundError:
        raise DamagedError(f"{location} is missing.") from None
    if len(data) != file.size:
        raise DamagedError(f"{location} has {len(data):,} bytes, and its manifest says {file.size:,}.")
    if (hashlib.sha256(data).hexdigest() != file.sha256) if crc32 is None else (zlib.crc32(data) != crc32):
        raise DamagedError(f"{location} does not match its checksum.")
    return data


def find_damage(root: Location, files: Sequence[StoredFile]) -> list[str]:
    """Check every file against its manifest, and say what is wrong with each that fails."""

    def check(file: StoredFile) -> str:
        try:
            read_file(root, file)
        except DamagedError as error:
            return str(error)
        return ""

    with ThreadPoolExecutor(4) as pool:
        return [problem for problem in pool.map(check, files) if problem]


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n"


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]
