"""What an algorithm's `estimate` is given, and what it returns."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Clicks(NamedTuple):
    """Before the filters and the test split, which only a run can apply."""

    total: int = 0
    items: int = 0
    examples: int = 0


class FeatureSize(NamedTuple):
    rows: int = 0
    values: int = 0
    tokens: int = 0  # the distinct categories and dense positions, each of which a neural model learns a vector for
    new_nodes: int = 0  # those that no other input has


@dataclass(frozen=True)
class InputSize:
    nodes: dict[str, int]  # by type
    edges: dict[str, int]  # by relation
    clicks: Clicks = field(default_factory=Clicks)
    features: FeatureSize = field(default_factory=FeatureSize)
    files: int = 0
    input_bytes: int = 0
    rows: int = 0  # of the relations
    id_bytes: float = 0  # the mean length of an ID
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # what would stop the run, line by line

    @property
    def num_nodes(self) -> int:
        return sum(self.nodes.values())

    @property
    def num_edges(self) -> int:
        return sum(self.edges.values())


class Devices(NamedTuple):
    ranks: int  # on each host
    memory: int | None  # the least that a rank has on its device
    on_gpu: bool
    description: str


class Resources(NamedTuple):
    """What fitting takes. Sizes are in bytes."""

    memory: int  # of each process
    disk: int  # for what is learnt, as fitted and as published
    advice: str = "Use less data, or a host with more memory."  # for when the memory is short
    device_memory: int = 0
    samples: int = 0
    checkpoint: int = 0
    temp_disk: int = 0
    scratch_disk: int = 0  # in the workdir, while it is fitted
    # Of one core, where the algorithm can tell.
    fit_seconds: float | None = None
    list_seconds: float = 0
