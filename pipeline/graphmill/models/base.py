"""What every algorithm declares: its settings, its inputs, its resources, how it is fitted and how it scores."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from graphmill.config.base import Amount, Name, Section
from graphmill.config.samples import Samples
from graphmill.config.topk import Metric, TopK

if TYPE_CHECKING:
    from graphmill.config.schema import Config
    from graphmill.dataset.view import Dataset
    from graphmill.ranking.scorers import Scorer
    from graphmill.ranking.stored import StoredModel
    from graphmill.runner.preflight.input_size import InputSize
    from graphmill.runner.preflight.machine import Devices
    from graphmill.store.outputs import Trained
    from graphmill.train.distributed.group import Group


class Inputs(NamedTuple):
    """What a model learns from, and so which stages must run before it."""

    data: Literal["edges", "sessions"] = "edges"
    samples: Samples | None = None
    labels: bool = False
    start_from: str | None = None  # another model of the config
    warm_share: float | None = None  # of the training, when it starts from the previous version
    carry_days: int = 0  # how long it then keeps the nodes that have left the graph
    members: tuple[str, ...] = ()  # other models, which are also trained without the latest period

    @property
    def models(self) -> tuple[str, ...]:
        """Those that must be trained before."""
        return (self.start_from, *self.members) if self.start_from else self.members


class Resources(NamedTuple):
    """What fitting takes, in bytes."""

    memory: int  # of each process
    disk: int  # for what is learnt, as fitted and as published
    advice: str = "Use less data, or a host with more memory."  # for when the memory is short
    device_memory: int = 0
    samples: int = 0
    checkpoint: int = 0
    temp_disk: int = 0


class Fitted(NamedTuple):
    arrays: Mapping[str, Any] = {}  # by name: numpy arrays and scipy's sparse ones
    vectors: Mapping[str, Any] = {}  # by node type: [nodes, dim]
    known: Mapping[str, Any] = {}  # by node type: which nodes it has learnt about. By default, those with an edge
    metrics: Mapping[str, Any] = {}


class Algorithm(Section):
    """One entry of `models`. Its fields are its config keys."""

    engine: ClassVar[Literal["local", "distributed"]]
    is_personal: ClassVar[bool] = True  # or else every node gets the same scores
    # What `graphmill tune` tries: for each setting a list of values, or the ends of a range on a log scale.
    SEARCH_SPACE: ClassVar[Mapping[str, list[Any] | tuple[float, float]]] = {}

    algorithm: str  #: The algorithm's name.
    topk: dict[Name, TopK] = {}  #: The lists to publish, by name.

    @model_validator(mode="after")
    def _lists_take_the_metric(self) -> Self:
        for name, each in self.topk.items():
            if "metric" not in each.model_fields_set:
                self.topk[name] = each.model_copy(update={"metric": self.metric})
        return self

    @property
    def vector_dim(self) -> int:
        """A model has vectors if it has the setting `dim`."""
        return int(getattr(self, "dim", 0))

    @property
    def metric(self) -> Metric:
        """What the vectors are best compared by."""
        return "cosine"

    def inputs(self) -> Inputs:
        return Inputs()

    def among(self, models: Mapping[str, "Algorithm"], has_edges: bool) -> Self:
        """With the defaults that follow from the config's other models."""
        return self

    def lists_next_items(self, settings: TopK) -> bool:
        """Whether a list gives next items to sessions or users, and not neighbours to nodes."""
        return self.inputs().data == "sessions" and settings.from_ != settings.to

    def check(self, config: "Config") -> Iterator[str]:
        """Yield what is wrong between these settings and the rest of the config, each with its fix."""
        yield from ()

    @abstractmethod
    def estimate(self, config: "Config", size: "InputSize", devices: "Devices") -> Resources:
        """Raises InputError if the model cannot fit the devices at all."""

    def scorer(self, stored: "StoredModel") -> "Scorer":
        from graphmill.ranking.scorers import VectorScorer

        return VectorScorer(stored.metric)

    def training_settings(self) -> dict[str, Any]:
        """The settings that the fitted model depends on."""
        rules = {"where", "max_per", "same", "fallback", "explain"}
        return self.model_dump(mode="json", exclude={"topk": {"__all__": rules}})

    def table_shape(self, relations: list[str]) -> str:
        """Models can start from each other's tables if they agree on this."""
        return self.algorithm


class LocalAlgorithm(Algorithm):
    """Is fitted in one process, with no ranks and no checkpoints."""

    engine = "local"

    def prepare(self) -> None:
        """Import and compile what `fit` needs. This is start-up, and is not counted in the model's `seconds`."""

    @abstractmethod
    def fit(self, dataset: "Dataset") -> Fitted: ...

    def estimate(self, config: "Config", size: "InputSize", devices: "Devices") -> Resources:
        """Enough for reading the edges and holding the vectors."""
        vectors = 4 * size.num_nodes * self.vector_dim
        return Resources(memory=48 * size.num_edges + 2 * vectors, disk=vectors)


class DistributedAlgorithm(Algorithm):
    """Learns vectors on any number of ranks and hosts, with checkpoints and warm starts."""

    engine = "distributed"

    dim: int = Field(128, ge=2, le=4096)  #: The length of each vector.
    warm_start: bool = False  #: Start from the previous version's model.
    warm_share: float = Field(0.33, gt=0, le=1)  #: The share of a full training that a warm start or a refit does.
    carry_days: int = Field(7, ge=0, le=700_000)  #: How long a warm model keeps a node that has left the graph.
    learning_rate: Amount

    def inputs(self) -> Inputs:
        return Inputs(warm_share=self.warm_share if self.warm_start else None, carry_days=self.carry_days)

    def training_settings(self) -> dict[str, Any]:
        """Those of a cold start."""
        return self.model_dump(mode="json", exclude={"warm_start", "warm_share", "carry_days", "topk"})

    @abstractmethod
    def fit(self, job: Any, group: "Group", folder: Path) -> "Trained":
        """Runs on every rank. `job` is the `Job` that fits the inputs, and `folder` is local to the host."""
