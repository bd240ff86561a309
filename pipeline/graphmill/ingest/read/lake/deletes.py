"""The rows of a data file that its table has deleted."""

import base64
import string
import zlib

import numpy as np
import pyarrow.compute as pc

from graphmill.errors import InputError
from graphmill.ingest.read.content import open_content
from graphmill.ingest.read.table import Span
from graphmill.ingest.read.typed import TypedTable
from graphmill.store.inputs import DeleteFile, DeletionVector, LakeEntry

_MAGIC = bytes.fromhex("d1d33964")
# Python has z85decode only from 3.13. Base85 differs from it in the alphabet alone.
_Z85_TO_BASE85 = str.maketrans(
    string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
)


def z85_decode(text: str) -> bytes:
    return base64.b85decode(text.translate(_Z85_TO_BASE85))


def deleted_rows(url: str, entry: LakeEntry) -> np.ndarray:
    """Their positions in the file at `url`, from 0 and in order."""
    positions = [chunk for file in entry.delete_files for chunk in _read_positions(file)]
    positions += [_read_vector(url, entry.vector)] if entry.vector else []
    return np.unique(np.concatenate([np.empty(0, np.int64), *positions]))


def _read_positions(file: DeleteFile) -> list[np.ndarray]:
    table = TypedTable.sniff(file.url, file.format)
    batches = (rows.cells for rows in table.read(Span(), [table.names.index("file_path"), table.names.index("pos")], 0))
    return [positions.filter(pc.equal(paths, file.target)).to_numpy() for paths, positions in batches]


def _read_vector(url: str, vector: DeletionVector) -> np.ndarray:
    """Delta and Iceberg store one alike. Their libraries would expand all of a table's at once, on the driver."""
    from pyroaring import BitMap64

    if vector.inline:
        data, sound = z85_decode(vector.inline), True
    else:
        with open_content(vector.url) as file:
            file.seek(vector.offset)
            blob = file.read(vector.size)
        data, sound = blob[4:-4], zlib.crc32(blob[4:-4]) == int.from_bytes(blob[-4:], "big")
    bitmap = BitMap64.deserialize(data[4:]) if sound and data.startswith(_MAGIC) else None
    if bitmap is None or len(bitmap) != vector.rows:
        raise InputError(
            f"{vector.url or url}: a deletion vector is damaged, so the deleted rows are not known.\n"
            "Restore the file, or restore the table to an earlier version."
        )
    return np.array(bitmap.to_array(), np.int64)
