"""What the models of edge types share."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from graphmill.config.schema import Config
from graphmill.train.settings.facts import FactSettings

if TYPE_CHECKING:
    from graphmill.ranking.scorers import Scorer
    from graphmill.ranking.stored import StoredModel
    from graphmill.store.outputs import Trained
    from graphmill.train.distributed.group import Group
    from graphmill.train.job import FactJob


class FactModel(FactSettings):
    SEARCH_SPACE: ClassVar = {"learning_rate": (0.03, 0.5), "regularization": (0.005, 0.2), "epochs": [5, 10, 20, 40]}

    def check(self, config: Config) -> Iterator[str]:
        for name, relation in config.learnt_edges.items():
            if relation.edge_type is not None and relation.symmetric and "directed" not in relation.model_fields_set:
                yield (
                    f"{self.algorithm} would take each edge of {name} to hold both ways. "
                    f"Set edges.{name}.directed: true, or false if they all do."
                )

    def fit(self, job: "FactJob", group: "Group", folder: Path) -> "Trained":
        from graphmill.train.neural.facts import FactObjective
        from graphmill.train.neural.trainer import train_neural

        return train_neural(job, group, folder, partial(FactObjective, job, group, folder))

    def scorer(self, stored: "StoredModel") -> "Scorer":
        from graphmill.ranking.edge_types import EdgeTypeScorer
        from graphmill.store.edge_types import EDGE_VECTORS

        assert stored.edge_types
        return EdgeTypeScorer(stored.metric, stored.edge_types, stored.array(EDGE_VECTORS), self.query)
