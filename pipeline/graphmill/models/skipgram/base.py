"""What the algorithms share that train by skip-gram with negative sampling, on walks or on edges."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from graphmill.config.base import Amount, Repeats
from graphmill.config.model import Inputs
from graphmill.config.resources import Devices, InputSize, Resources
from graphmill.config.samples import Samples
from graphmill.config.schema import Config
from graphmill.runtime.usage import usable_cores
from graphmill.train.settings.skipgram import SkipGramSettings
from graphmill.train.skipgram.layout import pairs_per_walk, plan_layout

if TYPE_CHECKING:
    from graphmill.store.outputs import Trained
    from graphmill.train.distributed.group import Group
    from graphmill.train.job import WalkJob


class SkipGram(SkipGramSettings):
    SEARCH_SPACE: ClassVar = {"learning_rate": (0.01, 0.15), "negatives": [2, 5, 10, 20]}

    @abstractmethod
    def samples(self) -> Samples: ...

    @abstractmethod
    def count_samples(self, config: Config, size: InputSize) -> tuple[int, int]:
        """How many an epoch has, and how many are stored."""

    def inputs(self) -> Inputs:
        return super().inputs()._replace(samples=self.samples())

    def table_shape(self, relations: list[str]) -> str:
        return f"order 2 x {self.dim}"

    def estimate(self, config: Config, size: InputSize, devices: Devices) -> Resources:
        (per_epoch, stored), length = self.count_samples(config, size), self.samples().walk_length
        tables = 4 * size.num_nodes * sum(each.dim * len(each.tables) for each in self.components)
        pairs = self.epochs * per_epoch * pairs_per_walk(self.context_window, length)
        ranks, threads = devices.ranks * config.train.hosts, max(1, usable_cores() // devices.ranks)
        layout = plan_layout(self, size.num_nodes, pairs, ranks, threads, devices.memory, devices.on_gpu)
        # The version's state has every table again, but one that is the embedding as it stands.
        state = tables - 4 * size.num_nodes * self.dim * (len(self.components) == 1)
        advice = "Lower dim, or spread the tables with train.hosts."
        return Resources(layout.host_bytes, tables + state, advice, layout.device_bytes, 4 * stored * length, tables)

    def fit(self, job: "WalkJob", group: "Group", folder: Path) -> "Trained":
        from graphmill.train.skipgram.trainer import train_skipgram

        return train_skipgram(job, group)


class WalkModel(SkipGram):
    SEARCH_SPACE: ClassVar = {
        **SkipGram.SEARCH_SPACE,
        "learning_rate": (0.006, 0.1),
        "window": [1, 2, 3, 5, 10],
        "epochs": [1, 2, 4],
    }

    learning_rate: Amount = 0.022  #: The first learning rate, which falls linearly to 0.
    #: Walks from each node. With metapaths: for each one, from each node of its first type.
    walks_per_node: Repeats = 10
    walk_length: int = Field(40, ge=2, le=10_000)  #: Nodes in a walk. A dead end ends a walk early.
    window: int = Field(5, ge=1, le=100)  #: Each node's window is cut to a random size from 1 to this, as in word2vec.

    @property
    def context_window(self) -> int:
        return self.window

    def samples(self) -> Samples:
        """A subclass changes the walks by having a setting of `Samples`, such as `p`."""
        return Samples(kind="walks", **self.model_dump(include=Samples.model_fields.keys() - {"epochs"}))

    def count_samples(self, config: Config, size: InputSize) -> tuple[int, int]:
        count = self.walks_per_node * self.count_starts(config, size)
        return count, count

    def count_starts(self, config: Config, size: InputSize) -> int:
        return size.num_nodes
