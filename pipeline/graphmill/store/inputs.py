"""An input file, as recorded in a run's plan."""

from pydantic import Field

from graphmill.store.records import Record


class DeletionVector(Record):
    """A bitmap of a data file's deleted rows. A small one may stand in the table's log itself, and has no URL."""

    rows: int
    url: str = ""
    offset: int = 0
    size: int = 0  # with its length before it and its checksum after it
    inline: str = ""  # in Z85


class DeleteFile(Record):
    """One of Iceberg's files of position deletes."""

    url: str
    format: str
    target: str  # how it spells the data file


class LakeEntry(Record):
    """What a Delta or Iceberg snapshot says about one of its data files."""

    format: str
    columns: str  # the table's, as a packed Arrow schema
    constants: tuple[tuple[str, str | None], ...] = ()  # partition values, for the columns that the file lacks
    vector: DeletionVector | None = None
    delete_files: tuple[DeleteFile, ...] = ()


class InputFile(Record):
    url: str
    size: int
    stamp: str  # changes when the content does: an ETag, a modification time, or a fingerprint of `lake`
    # Fingerprints are taken of both the dump and the repr, and those of a plain file must not change.
    lake: LakeEntry | None = Field(None, exclude_if=lambda entry: entry is None, repr=False)
