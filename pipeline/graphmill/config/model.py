"""What every algorithm declares of itself: its settings, and what it learns from."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

from pydantic import field_serializer, model_validator

from graphmill.config.base import Name, Section
from graphmill.config.edges import Relation
from graphmill.config.evaluate import Thresholds
from graphmill.config.samples import Samples
from graphmill.config.target import Target
from graphmill.config.topk import Metric, TopK

# Where a model is fitted: in one process, by tasks on Spark's executors or on threads, or on ranks.
Engine = Literal["local", "workers", "distributed"]

GATE_KEYS = {"evaluate", "shadow"}  # which decide whether a model is published, and not what it is


class Inputs(NamedTuple):
    """What a model learns from, and so which stages must run before it."""

    data: Literal["edges", "sessions"] = "edges"
    samples: Samples | None = None
    labels: bool = False
    edge_types: bool = False  # whether it tells them apart
    start_from: str | None = None  # another model of the config
    warm_share: float | None = None  # of the training, when it starts from the previous version
    carry_days: int = 0  # how long it then keeps the nodes that have left the graph
    members: tuple[str, ...] = ()  # other models, which are also trained without the latest period

    @property
    def models(self) -> tuple[str, ...]:
        """Those that must be trained before."""
        return (self.start_from, *self.members) if self.start_from else self.members


class ModelSettings(Section):
    """One entry of `models`. Its fields are its config keys."""

    engine: ClassVar[Engine]
    is_personal: ClassVar[bool] = True  # or else every node gets the same scores
    # What `graphmill tune` tries: for each setting a list of values, or the ends of a range on a log scale.
    SEARCH_SPACE: ClassVar[Mapping[str, list[Any] | tuple[float, float]]] = {}

    algorithm: str  #: The algorithm's name.
    topk: dict[Name, TopK] = {}  #: The lists to publish, by name.
    evaluate: Thresholds = Thresholds()  #: Any thresholds of `evaluate`, with other values for this model.
    #: A trial. If it fails, it is left out of the version with an alert, and the other models are published.
    shadow: bool = False

    @field_serializer("evaluate")
    def _only_own_thresholds(self, thresholds: Thresholds) -> dict[str, Any]:
        return thresholds.model_dump(exclude_unset=True)

    @model_validator(mode="after")
    def _lists_take_the_metric(self) -> Self:
        for name, each in self.topk.items():
            if "metric" not in each.model_fields_set:
                self.topk[name] = each.model_copy(update={"metric": self.metric})
        return self

    @classmethod
    def missing_methods(cls) -> list[str]:
        """Those that the class must still define."""
        return sorted(cls.__abstractmethods__)

    @property
    def vector_dim(self) -> int:
        """A model has vectors if it has the setting `dim`."""
        return int(getattr(self, "dim", 0))

    @property
    def metric(self) -> Metric:
        """What the vectors are best compared by."""
        return "cosine"

    @property
    def has_fallback(self) -> bool:
        return any(each.fallback for each in self.topk.values())

    def inputs(self) -> Inputs:
        return Inputs()

    def learns_from(self, edges: dict[str, Relation]) -> Collection[str]:
        """The relations on which it may be judged."""
        return edges.keys()

    def named_target(self, edges: dict[str, Relation]) -> Target | None:
        """What its settings tell it to foresee, among the relations that it learns from."""
        return None

    def among(self, models: Mapping[str, "ModelSettings"], has_edges: bool) -> Self:
        """With the defaults that follow from the config's other models."""
        return self

    def lists_next_items(self, settings: TopK) -> bool:
        """Whether a list gives next items to sessions or users, and not neighbours to nodes."""
        return self.inputs().data == "sessions" and settings.from_ != settings.to

    def training_settings(self) -> dict[str, Any]:
        """The settings that the fitted model depends on."""
        return self.model_dump(mode="json", exclude={"topk", *GATE_KEYS})

    def table_shape(self, relations: list[str]) -> str:
        """Models can start from each other's tables if they agree on this."""
        return self.algorithm


Model = TypeVar("Model", bound=ModelSettings)


def regular_models(models: Mapping[str, Model]) -> dict[str, Model]:
    """Those that are no shadows, and so are in every version."""
    return {name: model for name, model in models.items() if not model.shadow}
