"""A sample of a column's distinct IDs, drawn so that the samples of two columns can be joined."""

from collections.abc import Iterable
from itertools import groupby
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from graphmill.errors import printable
from graphmill.ingest.read.table import shorten
from graphmill.ingest.spelling import spelling_hashes
from graphmill.runtime.arrays import Array

_SIZE = 2048


class IdSample(BaseModel):
    """The IDs with the lowest hashes. An ID that is in one sample is in every other whose column has it, in any
    spelling, as long as its hash is under both limits."""

    limit: int = 2**64 - 1  # the highest hash that is sampled
    ids: dict[str, int] = {}  # each with the first of `files` that has it
    files: list[str] = []

    def add(self, ids: pa.Array, hashes: Array, file: str) -> None:
        self._lower_limit(hashes)
        sampled = ids.take(np.flatnonzero(hashes <= np.uint64(self.limit)))
        self._keep(sampled.unique().to_pylist(), file)
        self._shrink()

    def merge(self, other: Self) -> None:
        self.limit = min(self.limit, other.limit)
        for file, ids in groupby(other.ids, other.file_of):
            self._keep(ids, file)
        self._shrink()

    def under(self, limit: int) -> list[str]:
        """The sampled IDs whose hashes are at most `limit`."""
        ids = pa.array(list(self.ids), pa.string())
        return list(ids.filter(spelling_hashes(ids) <= np.uint64(min(limit, self.limit))).to_pylist())

    @property
    def estimated_count(self) -> int:
        """Of the column's distinct IDs."""
        return round(len(self.under(self.limit)) * 2**64 / (self.limit + 1))

    def file_of(self, id: str) -> str:
        return self.files[self.ids[id]]

    def quote(self, id: str) -> str:
        return f'"{printable(shorten(id))}" ({self.file_of(id)})'

    def _keep(self, ids: Iterable[str], file: str) -> None:
        if new := [each for each in ids if each not in self.ids]:
            if self.files[-1:] != [file]:
                self.files.append(file)
            self.ids |= dict.fromkeys(new, len(self.files) - 1)

    def _lower_limit(self, hashes: Array) -> None:
        low = np.sort(hashes[hashes <= np.uint64(self.limit)])
        distinct = np.concatenate([low[:1], low[1:][np.diff(low) > 0]])  # np.unique is many times slower
        if len(distinct) > _SIZE:
            self.limit = int(distinct[_SIZE - 1])

    def _shrink(self) -> None:
        if len(self.ids) > 2 * _SIZE:
            self._lower_limit(spelling_hashes(pa.array(list(self.ids), pa.string())))
            self.ids = {each: self.ids[each] for each in self.under(self.limit)}
