"""A generated shop's log of any size, and the quality of lists on the rows that follow it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

K = 20
FIRST_TIME = 10**9
_ROWS_PER_FILE = 2_000_000
_ITEMS_PER_TASTE = 1000
_TESTED_ROWS = 20_000


class Shop(NamedTuple):
    """Degrees follow power laws. Four rows in five are within the user's taste, whose favourites change with time."""

    users: int
    items: int
    rows: int

    def some_rows(self, start: int, stop: int) -> pa.Table:
        random, tastes, rows = (
            np.random.default_rng(start),
            max(1, self.items // _ITEMS_PER_TASTE),
            np.arange(start, stop),
        )
        drawn = (random.random((2, len(rows))) ** [[2], [3]] * [[self.users], [self.items]]).astype(np.int64)
        users = np.where(rows % 10 == 0, rows // 10 % self.users, drawn[0])
        liked = (drawn[1] // tastes + 50 * rows // (self.rows + _TESTED_ROWS)) % (
            self.items // tastes
        ) * tastes + users % tastes
        items = np.where(random.random(len(rows)) < 0.8, liked, drawn[1])
        return pa.table({"user": users, "item": items, "time": FIRST_TIME + rows})

    def write(self, folder: Path) -> None:
        folder.mkdir()
        for start in range(0, self.rows, _ROWS_PER_FILE):
            table = self.some_rows(start, min(start + _ROWS_PER_FILE, self.rows))
            pyarrow.csv.write_csv(table, folder / f"part-{start // _ROWS_PER_FILE:03d}.csv")

    def next_rows(self) -> pa.Table:
        return self.some_rows(self.rows, self.rows + _TESTED_ROWS)


def ndcg(lists: Mapping[int, Sequence[int]], later: pa.Table) -> float:
    """The mean NDCG@K of the later rows' users. A user with no list scores 0."""
    wanted, gains = defaultdict(set), 1 / np.log2(2 + np.arange(K))
    for user, item in zip(later["user"].to_pylist(), later["item"].to_pylist(), strict=True):
        wanted[user].add(item)
    scores = [
        sum(gain for gain, item in zip(gains, lists.get(user, ()), strict=False) if item in items)
        / gains[: len(items)].sum()
        for user, items in wanted.items()
    ]
    return round(float(np.mean(scores)), 4)
