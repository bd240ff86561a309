"""The `models` section: what every model has, and the skip-gram algorithms."""

from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from graphmill.config.base import Amount, Name, OneOrMore, Repeats, Section, Word

Metric = Literal["cosine", "dot"]


class TopK(Section):
    from_: Word = Field("node", alias="from")
    to: Word = "node"
    k: int = Field(20, ge=1, le=1000)
    metric: Metric = "cosine"
    exclude: Annotated[list[Word], OneOrMore] = []
    method: Literal["auto", "exact", "faiss"] = "auto"
    publish_index: bool = False


class Trainable(Section):
    algorithm: str
    dim: int = Field(128, ge=2, le=4096)
    warm_start: bool = False
    warm_share: float = Field(0.33, gt=0, le=1)
    carry_days: int = Field(7, ge=0, le=700_000)  # which reaches back to the first century
    topk: dict[Name, TopK] = {}

    @model_validator(mode="after")
    def _lists_take_the_metric(self) -> Self:
        for name, each in self.topk.items():
            if "metric" not in each.model_fields_set:
                self.topk[name] = each.model_copy(update={"metric": self.metric})
        return self

    @property
    def metric(self) -> Metric:
        """What the vectors are best compared by."""
        return "cosine"

    @property
    def is_supervised(self) -> bool:
        return False

    @abstractmethod
    def table_shape(self, relations: list[str]) -> str:
        """Models can start from each other's tables if they agree on this."""

    def training_settings(self) -> dict[str, Any]:
        """The settings that a cold run's trained tables depend on."""
        return self.model_dump(mode="json", exclude={"warm_start", "warm_share", "carry_days", "topk"})

    def walk_settings(self) -> dict[str, Any]:
        """What the stored samples depend on. Models that agree share them, and one without any samples as it trains."""
        return {}


class SkipGram(Trainable):
    negatives: int = Field(5, ge=1, le=64)
    learning_rate: Amount = 0.035
    weighted: bool = True

    def table_shape(self, relations: list[str]) -> str:
        return f"order {getattr(self, 'order', 2)} x {self.dim}"


class WalkModel(SkipGram):
    walks_per_node: Repeats = 10
    walk_length: int = Field(40, ge=2, le=10_000)
    window: int = Field(5, ge=1, le=100)
    epochs: Repeats = 1

    def walk_settings(self) -> dict[str, Any]:
        return self.model_dump(include={"weighted", "walks_per_node", "walk_length", "p", "q", "metapaths"})


class DeepWalk(WalkModel):
    algorithm: Literal["deepwalk"]


class Node2Vec(WalkModel):
    algorithm: Literal["node2vec"]
    p: float = Field(1.0, ge=1e-6, le=1e6)
    q: float = Field(1.0, ge=1e-6, le=1e6)


class Metapath2Vec(WalkModel):
    algorithm: Literal["metapath2vec"]
    metapaths: Annotated[list[str], OneOrMore, Field(min_length=1)]


class Line(SkipGram):
    algorithm: Literal["line"]
    order: Literal[1, 2, "both"] = 2
    epochs: Repeats = 30

    @model_validator(mode="after")
    def _halves_are_whole(self) -> Self:
        if self.order == "both" and self.dim % 2:
            raise ValueError(f"order both gives half of dim to each order, and {self.dim} is odd. Make it even.")
        return self

    def walk_settings(self) -> dict[str, Any]:
        return self.model_dump(include={"algorithm", "weighted", "epochs"})
