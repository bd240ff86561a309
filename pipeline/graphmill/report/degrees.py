"""The degree distribution of a node type, and its hubs."""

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
    """One part at a time. A type's rows go by falling degree, so the hubs and the median have fixed places."""
    bins, largest, total, median, start = np.zeros(65, np.int64), list[int](), 0, 0, 0
    for part in kind.parts:
        degrees = read_table(root, part, ["degree"])["degree"].to_numpy()
        bins += np.bincount(np.frexp(degrees.astype(np.float64))[1], minlength=len(bins))
        largest += degrees[: _HUBS - len(largest)].tolist()
        if start <= kind.count // 2 < start + part.rows:
            median = int(degrees[kind.count // 2 - start])
        total, start = total + int(degrees.sum()), start + part.rows
    ids = read_ids(root, kind, np.arange(len(largest))).to_pylist()
    return Degrees(
        type=kind.name,
        count=kind.count,
        median=median,
        mean=round(total / max(kind.count, 1), 1),
        isolated=int(bins[0]),
        hubs=[(str(each), degree) for each, degree in zip(ids, largest, strict=True)],
        chart=degree_chart(f"Nodes by {unit}: {kind.name}", np.trim_zeros(bins, "b").tolist(), unit),
    )
