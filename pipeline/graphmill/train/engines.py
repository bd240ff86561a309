"""The train stage: each model goes to the engine that it declares."""

from graphmill.spark.workers import Workers
from graphmill.store.run import Run
from graphmill.train.algorithm import LocalAlgorithm
from graphmill.train.distributed import launch
from graphmill.train.local import fit_locally


def train(run: Run, name: str, host: int | None) -> None:
    if not isinstance(run.config.models[name], LocalAlgorithm):
        launch.train(run, name, host)
    elif not host:
        run.train(name).produce(lambda attempt: fit_locally(run, name, Workers(), attempt))
