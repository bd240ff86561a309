"""The two kinds of algorithm that the engines run."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pydantic import Field

from graphmill.config.base import Amount
from graphmill.config.model import Engine, Inputs
from graphmill.config.resources import Devices, InputSize, Resources
from graphmill.config.schema import Algorithm, Config

if TYPE_CHECKING:
    from graphmill.dataset.view import Dataset
    from graphmill.ranking.scorers import Scorer
    from graphmill.ranking.stored import StoredModel
    from graphmill.spark.workers import Workers


class Fitted(NamedTuple):
    arrays: Mapping[str, Any] = {}  # by name: numpy arrays and scipy's sparse ones
    vectors: Mapping[str, Any] = {}  # by node type: [nodes, dim]
    known: Mapping[str, Any] = {}  # by node type: which nodes it has learnt about. By default, those with an edge
    metrics: Mapping[str, Any] = {}
    inferred: Mapping[str, Any] = {}  # by node type: which other nodes it can score, by their features


class OtherFits(NamedTuple):
    """The run's fitted models that a fit may build on. Their nodes have the dataset's numbers."""

    gated: "StoredModel | None" = None  # this same model as it passed the gate, in a refit
    gated_metrics: Mapping[str, Any] = {}
    members: Mapping[str, "StoredModel"] = {}  # fitted without the latest period


class LocalAlgorithm(Algorithm):
    """Is fitted in one process, with no ranks and no checkpoints."""

    engine: ClassVar[Engine] = "local"

    @classmethod
    def missing_methods(cls) -> list[str]:
        can_score = "dim" in cls.model_fields or cls.scorer is not LocalAlgorithm.scorer
        return super().missing_methods() + ([] if can_score else ["scorer"])

    def prepare(self) -> None:
        """Import and compile what `fit` needs. This is start-up, and is not counted in the model's `seconds`."""

    @abstractmethod
    def fit(self, dataset: "Dataset") -> Fitted: ...

    def fit_with(self, dataset: "Dataset", others: OtherFits, workers: "Workers") -> Fitted:
        """What the engine calls. Most algorithms need nothing but the dataset."""
        return self.fit(dataset)

    def scorer(self, stored: "StoredModel") -> "Scorer":
        from graphmill.ranking.scorers import VectorScorer

        return VectorScorer(stored.metric)

    def estimate(self, config: Config, size: InputSize, devices: Devices) -> Resources:
        """Enough for reading the edges and holding the vectors."""
        vectors = 4 * size.num_nodes * self.vector_dim
        return Resources(memory=48 * size.num_edges + 2 * vectors, disk=vectors)


class DistributedAlgorithm(Algorithm):
    """Learns vectors on any number of ranks and hosts, with checkpoints and warm starts.

    The ranks are given a `Job`, which holds these settings. `RankFitter` says what they call.
    """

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
        warm = "warm_start", "warm_share", "carry_days"
        return {key: value for key, value in super().training_settings().items() if key not in warm}
