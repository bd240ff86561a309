"""Adjacency lists: a node and then its neighbours on each line, read as a row for each neighbour."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.files import FileOptions
from graphmill.ingest.read.by_line import LineTable
from graphmill.ingest.read.cells import NULL, SPACE
from graphmill.ingest.read.header import is_comment, names_columns
from graphmill.ingest.read.lines import TextFile
from graphmill.ingest.read.table import Rows, Span

# The brackets and quotes of a list that was saved as text separate its entries too, as does the colon in "1: 2 3".
_ANY_SEPARATOR = r"""(?:[\s,;|\x01\x02\[\]"]|:\s|:$|\B'|'\B)+"""
_NO_NODE = r"^ *[\t,;|\x01]"


@dataclass(frozen=True)
class AdjacencyTable(LineTable):
    names: tuple[str, ...] = ("src", "dst")
    format: str = "adjacency"
    separator: str = "auto"

    @classmethod
    def sniff(cls, file: TextFile, head: Sequence[str], options: FileOptions) -> "AdjacencyTable":
        skip_rows = options.skip_rows
        if skip_rows == "auto":
            # "#ai" may be a node, unless a comment follows it.
            top = takewhile(lambda line: not line.strip() or line.startswith(("#", "%")), head)
            skip_rows = max((at + 1 for at, line in enumerate(top) if not line.strip() or is_comment(line)), default=0)
        header = options.header
        if header == "auto":
            first, *below = [re.split(_ANY_SEPARATOR, line[:1000]) for line in head[skip_rows:]] or [[""]]
            header = not re.search(r"\d", "".join(first[:1])) and names_columns(first, [], below)
        return cls(file, skip_rows + (header is True), separator=options.separator)

    def facts(self) -> dict[str, object]:
        return super().facts() | {"separator": self.separator}

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]:
        for first, lines in self.file.lines(span, lines_before, self.skip_rows):
            cells, nameless = self._split(lines)
            values, parents = pc.utf8_trim_whitespace(cells.flatten()), pc.list_parent_indices(cells).to_numpy()
            filled = np.flatnonzero(pc.binary_length(values).to_numpy())
            values, parents = values.take(filled), parents[filled]
            values = pc.if_else(pc.equal(values, NULL), "", values)
            nodes = np.searchsorted(parents, parents)  # for each value, the first of its line
            nameless = nameless.to_numpy(zero_copy_only=False)[parents]
            edges = np.flatnonzero((nodes != np.arange(len(nodes))) | nameless)
            ends = values.take(pa.array(nodes[edges], mask=nameless[edges])), values.take(edges)
            line = pa.array(parents[edges].astype(np.int64) + first)
            yield Rows(line, [ends[position] for position in positions], pa.nulls(len(edges), pa.string()), text=None)

    def _split(self, lines: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Return each line's cells, and whether the node's own is empty."""
        if self.separator == "auto":
            return pc.split_pattern_regex(lines, _ANY_SEPARATOR), pc.match_substring_regex(lines, _NO_NODE)
        if self.separator == SPACE:
            return pc.ascii_split_whitespace(lines), pc.starts_with(lines, "\t")
        return pc.split_pattern(lines, self.separator), pc.starts_with(pc.ascii_ltrim(lines, " "), self.separator)
