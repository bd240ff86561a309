"""SR-GNN (Wu et al. 2019), by default with the changes of NISER (Gupta et al. 2019)."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, PositiveInt, model_validator

from graphmill.config.base import Amount
from graphmill.config.model import Inputs
from graphmill.config.resources import Devices, InputSize, Resources
from graphmill.config.samples import Samples
from graphmill.config.schema import Config
from graphmill.config.topk import Metric
from graphmill.train.settings.neural import NeuralSettings
from graphmill.train.settings.placement import GraphSize, Placement, Room

if TYPE_CHECKING:
    from graphmill.ranking.scorers import Scorer
    from graphmill.ranking.stored import StoredModel
    from graphmill.store.outputs import Trained
    from graphmill.train.distributed.group import Group
    from graphmill.train.job import SessionJob


_FULL_SOFTMAX_COPIES = 6  # every row is taken, normalised and picked, and each of those has a gradient


class SrGnn(NeuralSettings):
    """Predicts a session's next item from the graph of its clicks."""

    LARGEST_BATCH = 512
    SEARCH_SPACE: ClassVar = {"learning_rate": (0.001, 0.03), "dropout": [0, 0.1, 0.25, 0.4], "epochs": [2, 3, 5, 8]}

    variant: Literal["niser", "paper"] = "niser"  #: `paper` is the model as first published, with its own defaults.
    dim: int = Field(100, ge=2, le=4096)
    max_clicks: int = Field(10, ge=1, le=1000)  #: How many of a session's last clicks the model sees.
    negatives: PositiveInt | Literal["all"] = 2048  #: Negative samples, which the examples of a batch share.
    dropout: float = Field(0.1, ge=0, lt=1)  #: The share of the clicked items' values to drop in training.
    learning_rate: Amount = 0.006  #: The peak learning rate.

    @model_validator(mode="before")
    @classmethod
    def _as_published(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and settings.get("variant") == "paper":
            paper = {"max_clicks": 200, "negatives": "all", "dropout": 0, "batch_size": 100}
            return paper | {"learning_rate": 0.001, "weight_decay": 1e-5} | settings
        return settings

    @property
    def metric(self) -> Metric:
        return "cosine" if self.variant == "niser" else "dot"

    def inputs(self) -> Inputs:
        return super().inputs()._replace(data="sessions", samples=Samples(kind="sessions", max_clicks=self.max_clicks))

    def table_shape(self, relations: list[str]) -> str:
        return f"srgnn ({self.variant}) x {self.dim}"

    def place(self, graph: GraphSize, room: Room) -> Placement:
        if self.negatives == "all":  # every rank reads every row in each step, so sharding would spare nothing
            return Placement(self.table_bytes(graph) * (1 + _FULL_SOFTMAX_COPIES))
        return super().place(graph, room)

    def memory_fix(self) -> str:
        return "Set negatives to a number, or lower dim." if self.negatives == "all" else super().memory_fix()

    def batch_floats(self, size: InputSize, placement: Placement) -> int:
        scored = size.clicks.items if self.negatives == "all" else min(self.negatives, size.clicks.items)
        candidates = 0 if self.negatives == "all" else scored * self.dim  # or else they are in the placement
        return (self.batch_size or self.LARGEST_BATCH) * (scored + self.max_clicks * self.dim) + candidates

    def estimate(self, config: Config, size: InputSize, devices: Devices) -> Resources:
        examples = 4 * size.clicks.examples * (self.max_clicks + 1)
        return super().estimate(config, size, devices)._replace(samples=examples)

    def fit(self, job: "SessionJob", group: "Group", folder: Path) -> "Trained":
        from graphmill.models.neural.networks.srgnn import NextItemObjective, Options
        from graphmill.train.neural.trainer import train_neural

        options = Options(self.variant == "niser", self.max_clicks, self.negatives, self.dropout)
        return train_neural(job, group, folder, partial(NextItemObjective, job, group, options))

    def scorer(self, stored: "StoredModel") -> "Scorer":
        from graphmill.models.neural.session_encoder import EncodingScorer

        return EncodingScorer(stored, self.max_clicks)
