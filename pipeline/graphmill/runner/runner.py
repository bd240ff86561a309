"""A run as a list of steps, and how to carry one out. The command and Airflow both go through here.

Each stage is imported when it runs, so a host that only trains or exports needs no Spark.
"""

import logging
import time
from typing import Any, NamedTuple, Self

from graphmill.config.neural import Gnn, SrGnn
from graphmill.errors import GraphmillError, InputError, require_extra
from graphmill.preflight.machine import require_devices
from graphmill.runner.retention import renew_lease
from graphmill.spark.session import LazySpark
from graphmill.store.run import Run
from graphmill.store.stage import Stage

log = logging.getLogger(__name__)

STAGES = ("validate", "graph", "walks", "inherit", "labels", "train", "evaluate", "index", "export", "publish")
_SPARK_STAGES = ("validate", "graph", "walks", "inherit")
_AFTER_TRAINING = ("evaluate", "index", "export")
_READING_THE_PARENT = ("inherit", "train", "export")
_LEASE_RENEWAL_SECONDS = 60  # a lease lasts for days, and a run can have a thousand steps


class Step(NamedTuple):
    stage: str
    model: str | None = None
    shard: int | None = None

    def __str__(self) -> str:
        return " ".join(str(word) for word in self if word is not None)


def steps_of(run: Run, until: str = "publish") -> list[Step]:
    models = run.config.models
    steps = [
        Step("validate"),
        Step("graph"),
        *(Step("walks", name) for name, model in models.items() if model.walk_settings()),
        *(Step("inherit", model) for model in run.plan.warm_models),
        *([Step("labels")] if any(model.is_supervised for model in models.values()) else []),
        # A network may start from a walk model's vectors, so it comes after them.
        *(Step("train", name) for name in sorted(models, key=lambda name: isinstance(models[name], Gnn))),
        *(Step("evaluate", name) for name in models),
        *(Step("index", name) for name, model in models.items() if model.topk),
        *(Step("export", shard=shard) for shard in range(run.config.export.shards)),
        Step("publish"),
    ]
    # To the user, preparing a warm start and the labels is part of the walks stage.
    last = STAGES.index("labels" if until == "walks" else until)
    return [step for step in steps if STAGES.index(step.stage) <= last]


class Runner:
    """Carries out steps. The Spark stages share one session, which ends before training needs the memory."""

    def __init__(
        self, run: Run, host: int | None = None, spark: LazySpark | None = None, launched: bool = False
    ) -> None:
        self.run, self._host, self._owns_spark = run, host, spark is None
        self._reports = not (host or launched)  # of a run's runners, one says why it stopped
        self._spark = spark or LazySpark(run.config.spark, run.log_file("spark"), run.plan.input_bytes)
        self._lease_due = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_spark()

    def execute(self, step: Step) -> bool:
        """Do the step's work unless it is done. Returns whether there was any."""
        published = self.run.published_version() is not None
        try:
            if step.stage == "publish":
                self._publish()  # even again, which finishes what a crash has left undone
                return not published
            if published:
                return False
            self._keep_lease()
            needed = not self._is_complete(step)
            if needed:
                self._work(step)
            self._enforce(step)
        except Exception as error:
            pointer = "" if published else self._report_stop(str(error) or repr(error))
            if isinstance(error, GraphmillError):
                raise (InputError if isinstance(error, InputError) else GraphmillError)(f"{error}{pointer}") from None
            raise
        return needed

    def _keep_lease(self) -> None:
        if (now := time.monotonic()) >= self._lease_due:
            renew_lease(self.run)
            self._lease_due = now + _LEASE_RENEWAL_SECONDS

    def _stage(self, step: Step) -> Stage[Any]:
        run = self.run
        match step:
            case Step("validate"):
                return run.validate
            case Step("graph"):
                return run.graph
            case Step("walks", str(model)):
                return run.walks(model)
            case Step("inherit", str(model)):
                return run.inherit(model)
            case Step("labels"):
                return run.labels
            case Step("train", str(model)):
                return run.train(model)
            case Step("evaluate", str(model)):
                return run.evaluate(model)
            case Step("index", str(model)):
                return run.index(model)
            case Step("export", _, int(shard)):
                return run.export(shard)
        raise ValueError(f'the step "{step}" has no stage folder')

    def _is_complete(self, step: Step) -> bool:
        if step.stage == "walks" and self._is_complete(step._replace(stage="train")):
            return True
        stage = self._stage(step)
        if step.stage in _AFTER_TRAINING and stage.is_stale(self.run.basis(step.model)):
            stage.discard()
        return stage.is_complete()

    def _work(self, step: Step) -> None:
        parent = self.run.plan.parent
        if parent and step.stage in _READING_THE_PARENT and not self.run.versions.has_manifest(parent):
            raise InputError(
                f"This run builds on version {parent}, which has been removed since the run was planned.\n"
                "Start the run again, in Airflow from plan: it will build on the last good version."
            )
        if step.stage in _SPARK_STAGES:
            require_extra("spark", "pyspark", "great_expectations", "numba")
            with self._spark.explaining_failures():
                self._stage(step).produce(lambda attempt: self._in_spark(step, attempt))
            return
        self._end_spark()
        if step.stage == "train":
            from graphmill.train.distributed.launch import train

            train(self.run, str(step.model), self._host)
        elif step.stage == "labels":
            from graphmill.ingest.labels import store_labels

            self.run.labels.produce(lambda attempt: store_labels(self.run, attempt))
        else:
            self._stage(step).produce(lambda attempt: self._in_process(step, attempt), self.run.basis(step.model))

    def _in_spark(self, step: Step, attempt: str) -> Any:
        from graphmill.graph.build import build_graph
        from graphmill.graph.warm_start import map_to_parent
        from graphmill.ingest.validate import validate
        from graphmill.walks.examples import generate_examples
        from graphmill.walks.generate import generate_walks

        if step.model and step.stage == "walks" and isinstance(self.run.config.models[step.model], SrGnn):
            return generate_examples(self.run, step.model, self._spark, attempt)
        if step.model:
            return {"walks": generate_walks, "inherit": map_to_parent}[step.stage](
                self.run, step.model, self._spark, attempt
            )
        return {"validate": validate, "graph": build_graph}[step.stage](self.run, self._spark, attempt)

    def _in_process(self, step: Step, attempt: str) -> Any:
        from graphmill.evaluate.scores import evaluate
        from graphmill.export.shard import export_shard
        from graphmill.export.topk.index import build_indexes

        match step:
            case Step("evaluate", str(model)):
                return evaluate(self.run, model)
            case Step("index", str(model)):
                return build_indexes(self.run, model, attempt)
        return export_shard(self.run, step.shard or 0)

    def _enforce(self, step: Step) -> None:
        from graphmill.evaluate.gate import enforce_gate
        from graphmill.export.configs import render_configs

        if step.stage == "graph":
            # Now that the counts are known, what they rule out should not wait for the walks.
            render_configs(self.run)
            if not all(self.run.train(model).is_complete() for model in self.run.config.models):
                graph = self.run.graph.output
                require_devices(self.run.config, graph.num_nodes, graph.stats["num_edges"])
        elif step.stage == "evaluate":
            enforce_gate(self.run, str(step.model), warn=True)

    def _publish(self) -> None:
        from graphmill.evaluate.gate import enforce_gate
        from graphmill.report import render_report
        from graphmill.runner.publish import publish

        if not self.run.published_version():
            for model in self.run.config.models:
                enforce_gate(self.run, model)  # in Airflow, a failed task can be marked a success
        publish(self.run, lambda version: render_report(self.run, version))

    def _report_stop(self, error: str) -> str:
        """Write the report of a stopped run, and return the line that points to it."""
        from graphmill.report import render_report

        try:
            if not self._reports or self.run.published_version():  # publishing can fail after the switch
                return ""
            self.run.report_file.write(render_report(self.run, error=error).encode())
        except (GraphmillError, OSError) as failure:
            log.warning("the report could not be written: %s", failure)
            return ""
        return f"\nReport: {self.run.report_file}"

    def _end_spark(self) -> None:
        if self._owns_spark:
            self._spark.close()
