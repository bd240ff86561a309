"""The degree distribution of a node type, and its hubs."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from graphmill.report.charts import Chart, degree_chart
from graphmill.store.chunks import read_ids
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType
from graphmill.store.parts import read_table

_HUBS = 5


@dataclass(frozen=True)
class Degrees:
    type: str
    count: int
    median: int
    mean: float
    isolated: int
    hubs: list[tuple[str, int]]  # ID and degree
    chart: Chart


def measure_degrees(root: Location, kind: NodeType, unit: str = "degree") -> Degrees:
    """One part at a time."""
    counts, hubs, start = Counter[int](), list[tuple[int, int]](), 0
    for part in kind.parts:
        degrees = read_table(root, part, [kind.degree_column])[kind.degree_column].to_numpy()
        counts.update(dict(zip(*(each.tolist() for each in np.unique(degrees, return_counts=True)), strict=True)))
        hubs += [(start + place, int(degrees[place])) for place in np.argsort(-degrees, kind="stable")[:_HUBS].tolist()]
        start += part.rows
    hubs = sorted(hubs, key=lambda hub: -hub[1])[:_HUBS]
    ids = read_ids(root, kind, np.array([index for index, _ in hubs], np.int64)).to_pylist()
    values = np.array(sorted(counts) or [0])
    numbers = np.array([counts[each] for each in values.tolist()])
    bins = np.bincount(np.frexp(values.astype(np.float64))[1], numbers).astype(np.int64)
    return Degrees(
        type=kind.name,
        count=kind.count,
        median=int(values[np.searchsorted(numbers.cumsum(), kind.count / 2)]),
        mean=round(int(values @ numbers) / max(kind.count, 1), 1),
        isolated=int(bins[0]),
        hubs=[(str(each), degree) for each, (_, degree) in zip(ids, hubs, strict=True)],
        chart=degree_chart(f"Nodes by {unit}: {kind.name}", np.trim_zeros(bins, "b").tolist(), unit),
    )
