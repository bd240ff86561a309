"""Other systems' text files whose rows have no fixed width, each read by one pattern."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.ingest.read.by_line import LineTable
from graphmill.ingest.read.lines import TextFile
from graphmill.ingest.read.table import Rows, Span

PATTERNS = {
    # A type, an ID, and any number of cells with slots, which may differ from type to type.
    "graph4rec_nodes": r"^(?P<type>[^\t]+)\t(?P<id>[^\t]+)\t?(?P<slots>.*)$",
    # A session of n clicks is written as its n-1 prefixes, so their last steps are its edges, once each.
    "paddlerec": r"^(?:[^,\t]+,)*(?P<src>[^,\t]+)\t(?P<dst>[^,\t]+)$",
}
NETWORKX = "networkx"
_NODE = r"\([^()]*\)|[^\s,;(]+"
# Two nodes and a Python dict, whose commas and spaces separate nothing. It is recognised, and never named.
PATTERNS[NETWORKX] = (
    rf"^(?P<src>{_NODE})[ ,;](?P<dst>{_NODE})[ ,;]"
    r"""\{(?:(?:.*, )?['"]weight['"]: (?:np\.\w+\()?(?P<weight>[^,)}]+).*|['"].*)?\}$"""
)


@dataclass(frozen=True)
class PatternTable(LineTable):
    @classmethod
    def of(cls, file: TextFile, skip_rows: int, format: str) -> "PatternTable":
        return cls(file, skip_rows, tuple(re.compile(PATTERNS[format]).groupindex), format)

    def _cells(self, lines: pa.Array, positions: Sequence[int]) -> tuple[list[pa.Array], pa.Array]:
        found = pc.extract_regex(lines, PATTERNS[self.format])
        cells = [pc.utf8_trim_whitespace(pc.struct_field(found, position)) for position in positions]
        return cells, pc.if_else(found.is_null(), "wrong_column_count", None)


@dataclass(frozen=True)
class ItemTable(LineTable):
    """Every ID of PaddleRec's examples, a row each. A sampled file has items that are no example's last."""

    names: tuple[str, ...] = ("id",)
    format: str = "paddlerec_items"

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]:
        for rows in super().read(span, positions, lines_before):
            items = pc.split_pattern_regex(rows.text, r"\s*[,\t]\s*")
            lines = pc.list_parent_indices(items)
            cells = [items.flatten()] * len(positions)
            yield Rows(rows.line.take(lines), cells, rows.problem.take(lines), pc.take(rows.text, lines))


def looks_like_networkx(head: Sequence[str]) -> bool:
    lines = pa.array([line.strip() for line in head if line.strip()], pa.string())
    return len(lines) > 0 and bool(pc.mean(pc.match_substring_regex(lines, PATTERNS[NETWORKX])).as_py() > 0.5)
