"""How a version's nodes are cut into part files, and how a piece is read from the stages' output."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphmill.store.outputs import NodeType
from graphmill.store.parts import Array, overlapping, read_table
from graphmill.store.run import Run
from graphmill.store.tables import read_rows

# The floats of one part. As text they take three times as much, which is still under the limit on files.
PIECE_BYTES = 32 << 20
MAX_PIECE_ROWS = 1 << 16


class Piece(NamedTuple):
    """The nodes `start:stop` of a type, by index. The cut does not depend on the number of shards."""

    type: NodeType
    number: int
    start: int
    stop: int

    def path(self, folder: str, ending: str = "parquet") -> str:
        return f"{folder}/{self.type.name}/part-{self.number:05d}.{ending}"

    @property
    def rows(self) -> tuple[int, int]:
        return self.type.first_row + self.start, self.type.first_row + self.stop


def pieces_of(run: Run) -> list[Piece]:
    step = min(MAX_PIECE_ROWS, PIECE_BYTES // (4 * max(model.dim for model in run.config.models.values())))
    return [
        Piece(kind, number, start, min(start + step, kind.count))
        for kind in run.graph.output.types
        for number, start in enumerate(range(0, kind.count, step))
    ]


def read_ids(run: Run, piece: Piece) -> pa.Array:
    spans = overlapping(piece.type.parts, piece.start, piece.stop)
    columns = [read_table(run.graph.folder, part, ["id"])["id"][first:last] for part, first, last in spans]
    ids = pa.concat_arrays([chunk for column in columns for chunk in column.chunks])
    return ids.cast(pa.int64() if piece.type.integer else pa.string())


def read_vectors(run: Run, model: str, piece: Piece) -> tuple[Array, Array]:
    """Return the piece's embeddings, and which of them were trained."""
    stage = run.train(model)
    trained = stage.output
    halves = [read_rows(stage.folder, trained.tables, table, *piece.rows) for table in trained.vectors]
    if len(halves) > 1:
        # LINE's two orders reach different lengths, and neither should outweigh the other.
        halves = [half / np.maximum(np.linalg.norm(half, axis=1, keepdims=True), 1e-30) for half in halves]
    return np.hstack(halves), read_rows(stage.folder, trained.tables, "trained", *piece.rows)
