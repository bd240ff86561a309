"""What the graph neural networks share. Their torch modules are in `networks`."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, ValidationInfo, model_validator

from graphmill.config.model import Inputs
from graphmill.config.schema import Config
from graphmill.errors import suggest
from graphmill.models.skipgram.base import SkipGram
from graphmill.models.spectral.base import Spectral
from graphmill.train.settings.neural import Fanouts, GnnSettings

if TYPE_CHECKING:
    from graphmill.store.outputs import Trained
    from graphmill.train.distributed.group import Group
    from graphmill.train.job import GraphJob
    from graphmill.train.neural.gnn.embedder import Embedder
    from graphmill.train.neural.gnn.network import Network


class Gnn(GnnSettings):
    """A network on the graph."""

    SEARCH_SPACE: ClassVar = {"learning_rate": (0.001, 0.3), "temperature": (0.04, 0.6), "epochs": [3, 6, 12, 24]}

    @abstractmethod
    def network(self, embedder: "Embedder") -> "Network": ...

    def check(self, config: Config) -> Iterator[str]:
        dims = {name: each.dim for name, each in config.models.items() if isinstance(each, SkipGram | Spectral)}
        if (start := self.init_from) and start not in dims:
            yield f'init_from is "{start}", which is no walk model, prone or fastrp. {suggest(start, dims)}'
        elif start and dims[start] != self.dim:
            yield f'dim is {self.dim}, but it starts from "{start}", whose dim is {dims[start]}. Make them equal.'

    def fit(self, job: "GraphJob", group: "Group", folder: Path) -> "Trained":
        from graphmill.train.neural.gnn.objectives import graph_objective
        from graphmill.train.neural.trainer import train_neural

        return train_neural(job, group, folder, partial(graph_objective, job, group, folder, self.network))


class Layered(Gnn):
    """A stack of learnt layers, one for each entry of `fanouts`."""

    fanouts: Fanouts = [10, 10]
    dropout: float = Field(0.0, ge=0, lt=1)  #: The share of values to drop. A supervised model has 0.6 by default.


class Classifier(Layered):
    supervised: bool = False  #: Learn the labels, and not the edges. It is true by default if the config has `labels`.

    @model_validator(mode="before")
    @classmethod
    def _labels_supervise(cls, settings: Any, info: ValidationInfo) -> Any:
        if (
            isinstance(settings, dict)
            and settings.get("supervised", info.context and info.context["has_labels"]) is True
        ):
            return {"supervised": True, "dropout": 0.6, "weight_decay": 5e-4, "learning_rate": 0.001} | settings
        return settings

    def inputs(self) -> Inputs:
        return super().inputs()._replace(labels=self.supervised)
