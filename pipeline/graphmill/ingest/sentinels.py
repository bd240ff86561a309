"""Numbers that stand for a missing ID, as 0 and -1 often do. Only their share of the rows tells them from real IDs."""

from collections import Counter
from collections.abc import Iterator
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from graphmill.ingest.findings import Finding
from graphmill.ingest.read.endpoints import USER_WORDS
from graphmill.ingest.read.id_profile import IdExample

_SMALL = pa.array(range(-9, 10))
_MIN_ROWS = 20
_MIN_SHARE = 0.05
_MIN_LEAD = 10  # times the rows of any other small number, since IDs may be numbered from the busiest down


class Sentinels(BaseModel):
    """The IDs from -9 to 9 of one column, whether it holds text or integers."""

    rows: int = 0
    counts: Counter[str] = Counter()
    examples: dict[str, IdExample] = {}

    def add(self, ids: pa.Array, file: str, lines: pa.Array) -> None:
        self.rows += len(ids)
        sizes, limit = (ids, 10) if pa.types.is_integer(ids.type) else (pc.binary_length(ids), 3)
        short = ids.filter(pc.less(sizes, pa.scalar(limit, sizes.type)))  # a quick test spares most IDs the look-up
        small = short.filter(pc.is_in(short, _SMALL.cast(ids.type)))
        for value, count in zip(*small.value_counts().flatten(), strict=True):
            text = str(value)
            self.counts[text] += count.as_py()
            if text in ("0", "-1") and text not in self.examples:
                line = lines[pc.index(ids, value).as_py()].as_py()
                self.examples[text] = IdExample(value=text, file=file, line=line)

    def merge(self, other: Self) -> None:
        self.rows += other.rows
        self.counts.update(other.counts)
        self.examples = other.examples | self.examples

    def findings(self, column: str, kind: str | None) -> Iterator[Finding]:
        """A bestseller or a graph's hub may be called 0, so that number counts only among users."""
        suspects = ("0", "-1") if kind in USER_WORDS.split("|") else ("-1",)
        others = max((count for value, count in self.counts.items() if value not in suspects), default=0)
        for value in suspects:
            if self.counts[value] >= max(_MIN_ROWS, _MIN_SHARE * self.rows, _MIN_LEAD * others):
                yield Finding(
                    "placeholder_ids",
                    f"{column}: {self.counts[value]:,} of {self.rows:,} IDs are {self.examples[value]}, which seems "
                    "to stand for a missing one. Export an empty cell where there is no ID.",
                )
