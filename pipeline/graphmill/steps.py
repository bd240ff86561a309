"""A run as a list of steps, and how to carry one out. The command and Airflow both go through here.

Each stage is imported when it runs, so a host that only trains or exports needs no Spark.
"""

from functools import partial
from typing import NamedTuple, Self

from graphmill.errors import require_extra
from graphmill.spark.session import Spark
from graphmill.store.run import Run

STAGES = ("validate", "graph", "walks", "train", "export", "publish")


class Step(NamedTuple):
    stage: str
    model: str | None = None
    shard: int | None = None

    def __str__(self) -> str:
        return " ".join(str(word) for word in self if word is not None)

    def matches(self, stage: str, model: str | None, shard: int | None) -> bool:
        return stage == self.stage and model in (None, self.model) and shard in (None, self.shard)


def steps_of(run: Run) -> list[Step]:
    models = list(run.config.models)
    return [
        Step("validate"),
        Step("graph"),
        *(Step("walks", model) for model in models),
        *(Step("train", model) for model in models),
        *(Step("export", shard=shard) for shard in range(run.config.export.shards)),
        Step("publish"),
    ]


class Runner:
    """Carries out steps. The Spark stages share one session, which ends before training needs the memory."""

    def __init__(self, run: Run, host: int | None = None, spark: Spark | None = None) -> None:
        self.run, self._host, self._owns_spark = run, host, spark is None
        self._spark = spark or Spark(run.config.spark, run.log_file("spark"), run.plan.input_bytes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_spark()

    def execute(self, step: Step) -> bool:
        """Do the step's work unless it is done. Returns whether there was any."""
        published = self.run.published_version() is not None
        needed = not published and not self._is_complete(step)
        if needed and step.stage in ("validate", "graph", "walks"):
            require_extra("spark", "pyspark", "great_expectations", "numba")
            with self._spark.explaining_failures():
                self._execute_in_spark(step)
        elif needed or step.stage == "publish":  # publishing again mends what a crash left undone
            self._end_spark()
            self._execute_without_spark(step)
        if step.stage == "graph" and not published:
            from graphmill.export.configs import render_configs

            render_configs(self.run)  # a mistake under `propagate` should not wait for training to end
        return needed

    def _is_complete(self, step: Step) -> bool:
        run = self.run
        match step:
            case Step("validate"):
                return run.validate.is_complete()
            case Step("graph"):
                return run.graph.is_complete()
            case Step("walks", str(model)):
                return run.walks(model).is_complete() or run.train(model).is_complete()
            case Step("train", str(model)):
                return run.train(model).is_complete()
            case Step("export", _, int(shard)):
                return run.export(shard).is_complete()
        return False

    def _execute_in_spark(self, step: Step) -> None:
        from graphmill.graph.build import build_graph
        from graphmill.ingest.validate import validate
        from graphmill.walks.generate import generate_walks

        run, spark = self.run, self._spark
        match step:
            case Step("validate"):
                run.validate.produce(partial(validate, run, spark))
            case Step("graph"):
                run.graph.produce(partial(build_graph, run, spark))
            case Step("walks", str(model)):
                run.walks(model).produce(partial(generate_walks, run, model, spark))

    def _execute_without_spark(self, step: Step) -> None:
        match step:
            case Step("train", str(model)):
                from graphmill.train.launch import train

                train(self.run, model, self._host)
            case Step("export", _, int(shard)):
                from graphmill.export.shard import export_shard

                self.run.export(shard).produce(lambda _: export_shard(self.run, shard))
            case Step("publish"):
                from graphmill.export.publish import publish

                publish(self.run)

    def _end_spark(self) -> None:
        if self._owns_spark:
            self._spark.close()
