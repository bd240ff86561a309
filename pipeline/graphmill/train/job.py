"""All that the ranks need to know to train one model. It needs no Spark to make."""

from typing import Any

from graphmill.config.models import Model
from graphmill.config.train import Train
from graphmill.store.outputs import NodeType, Walks
from graphmill.store.records import Document
from graphmill.store.run import Run


class Job(Document):
    name: str
    model: Model
    seed: int
    settings: Train
    identity: dict[str, Any]  # what a checkpoint must have been trained on
    types: list[NodeType]
    walks: Walks
    walks_url: str
    stage_url: str
    checkpoints_url: str

    @property
    def num_nodes(self) -> int:
        return self.types[-1].stop_row


def make_job(run: Run, model: str) -> Job:
    walks = run.walks(model)
    return Job(
        name=model,
        model=run.config.models[model],
        seed=run.config.seed,
        settings=run.config.train,
        identity=run.training_identity(model),
        types=run.graph.output.types,
        walks=walks.output,
        walks_url=walks.folder.url,
        stage_url=run.train(model).folder.url,
        checkpoints_url=(run.home / f"checkpoints/{model}").url,
    )
