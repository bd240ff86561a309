"""The entries of `models` that train by autograd: SR-GNN and the graph neural networks."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from graphmill.config.base import Amount, Count, Name, OneOrMore, Repeats
from graphmill.config.models import Metric, TopK, Trainable

Fanouts = Annotated[list[Annotated[int, Field(ge=1, le=4096)]], OneOrMore, Field(min_length=1, max_length=8)]


class Neural(Trainable):
    # Left out, the epochs and the batch follow from these and from the number of examples.
    USUAL_EPOCHS: ClassVar[int]
    LARGEST_BATCH: ClassVar[int]

    epochs: Repeats | None = None
    batch_size: Count | None = None
    learning_rate: Amount = 0.01
    weight_decay: float = Field(0.0, ge=0, le=1e9)

    def table_shape(self, relations: list[str]) -> str:
        return f"{self.algorithm}{' (supervised)' * self.is_supervised} x {self.dim}"


def _with_defaults(settings: Any, key: str, value: Any, **defaults: Any) -> Any:
    """Fill in the defaults that hold where `key` has `value`."""
    return defaults | settings if isinstance(settings, dict) and settings.get(key) == value else settings


class SrGnn(Neural):
    USUAL_EPOCHS, LARGEST_BATCH = 3, 512

    algorithm: Literal["srgnn"]
    variant: Literal["niser", "paper"] = "niser"
    dim: int = Field(100, ge=2, le=4096)
    max_clicks: int = Field(10, ge=1, le=1000)
    negatives: PositiveInt | Literal["all"] = 2048
    dropout: float = Field(0.1, ge=0, lt=1)
    learning_rate: Amount = 0.006

    @model_validator(mode="before")
    @classmethod
    def _as_published(cls, settings: Any) -> Any:
        paper = {"max_clicks": 200, "negatives": "all", "dropout": 0, "batch_size": 100}
        return _with_defaults(settings, "variant", "paper", **paper, learning_rate=0.001, weight_decay=1e-5)

    @property
    def metric(self) -> Metric:
        return "cosine" if self.variant == "niser" else "dot"

    def table_shape(self, relations: list[str]) -> str:
        return f"srgnn ({self.variant}) x {self.dim}"

    def walk_settings(self) -> dict[str, Any]:
        return self.model_dump(include={"algorithm", "max_clicks"})


def is_for_sessions(model: Trainable, settings: TopK) -> bool:
    """Whether a list gives next items to sessions or users, and not neighbours to nodes."""
    return isinstance(model, SrGnn) and settings.from_ != settings.to


class Gnn(Neural):
    USUAL_EPOCHS, LARGEST_BATCH = 3, 4096

    fanouts: Fanouts | None
    negatives: Repeats = 512
    temperature: Amount = 0.1
    weighted: bool = True
    init_from: Name | None = None


class LightGcn(Gnn):
    USUAL_EPOCHS, LARGEST_BATCH = 12, 32768

    algorithm: Literal["lightgcn"]
    dim: int = Field(64, ge=2, le=4096)
    layers: int = Field(3, ge=1, le=8)
    fanouts: Fanouts | None = None
    temperature: Amount = 0.13
    learning_rate: Amount = 0.1

    @model_validator(mode="after")
    def _one_fanout_a_layer(self) -> Self:
        if self.fanouts and len(self.fanouts) != self.layers:
            raise ValueError(f"fanouts has {len(self.fanouts)} entries, and layers is {self.layers}. Give one a layer.")
        return self

    @property
    def metric(self) -> Metric:
        return "dot"


class Layered(Gnn):
    """A stack of learnt layers, one for each entry of `fanouts`."""

    fanouts: Fanouts = [10, 10]
    dropout: float = Field(0.0, ge=0, lt=1)


class Classifier(Layered):
    supervised: bool = False  # the config makes it true where it has labels

    @model_validator(mode="before")
    @classmethod
    def _regularized(cls, settings: Any) -> Any:
        return _with_defaults(settings, "supervised", True, dropout=0.6, weight_decay=5e-4, learning_rate=0.001)

    @property
    def is_supervised(self) -> bool:
        return self.supervised


class GraphSage(Classifier):
    algorithm: Literal["graphsage"]


class Gat(Classifier):
    algorithm: Literal["gat"]
    heads: PositiveInt = 4

    @model_validator(mode="after")
    def _heads_are_whole(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"{self.heads} heads share dim, which is {self.dim}. Make dim a multiple of heads.")
        return self


class Gin(Layered):
    algorithm: Literal["gin"]


class Gatne(Gnn):
    algorithm: Literal["gatne"]
    edge_dim: int = Field(16, ge=1, le=4096)
    fanouts: Fanouts = [10]

    @model_validator(mode="after")
    def _one_layer(self) -> Self:
        if len(self.fanouts) > 1:
            raise ValueError(f"fanouts has {len(self.fanouts)} entries, and gatne has one layer. Give one.")
        return self

    def table_shape(self, relations: list[str]) -> str:
        return f"gatne x {self.dim}, with {self.edge_dim} for each of {', '.join(relations)}"
