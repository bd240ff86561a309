"""The table of stages, from which the runner, the DAG, retention and the report all follow.

Work is named and not imported, so a host that only trains or exports needs no Spark.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from graphmill.store.run import Run
from graphmill.store.stage import Stage


class StageType(NamedTuple):
    """Its functions take the run, and then the model or the shard if the scope is one."""

    name: str
    scope: Literal["run", "model", "shard"]
    task: str  # its task in Airflow
    needs: tuple[str, ...]
    folder: Callable[..., Stage[Any]] | None  # named by a fingerprint of all that the result depends on
    work: str  # "module:function", which also takes Spark if it runs there, and an attempt's name
    runs_in: Literal["process", "spark", "hosts"] = "process"  # on hosts, the work takes the host and commits by itself
    applies: Callable[..., bool] = lambda *_: True
    check: str | None = None  # called after the step, even if it had no work
    reads_parent: bool = False
    from_training: bool = False  # it is stale once a model has been trained again
    kept_without: tuple[str, ...] | None = None  # retention keeps it for older versions, but for these folders


def _has_samples(run: Run, model: str) -> bool:
    return run.config.models[model].inputs().samples is not None


def _has_labels(run: Run) -> bool:
    return any(model.inputs().labels for model in run.config.models.values())


# fmt: off
_TABLE = (
    # An older version keeps its quarantine and Data Docs, and its graph, which tells what it was trained on.
    StageType("validate", "run", "validate", (), lambda run: run.validate, "ingest.validate:validate", "spark",
              kept_without=("accepted",)),
    StageType("graph", "run", "graph", ("validate",), lambda run: run.graph, "graph.build:build_graph", "spark",
              check="preflight.counts:check_counts", kept_without=()),
    StageType("walks", "model", "walks", ("graph",), Run.walks, "walks.generate:generate_walks", "spark",
              applies=_has_samples),
    StageType("inherit", "model", "walks", ("graph",), Run.inherit, "graph.warm_start:map_to_parent", "spark",
              applies=lambda run, model: model in run.plan.warm_models, reads_parent=True),
    StageType("labels", "run", "walks", ("graph",), lambda run: run.labels, "ingest.labels:store_labels",
              applies=_has_labels),
    StageType("train", "model", "train_{model}", ("walks", "inherit", "labels"), Run.train, "train.engines:train",
              "hosts", reads_parent=True),
    StageType("evaluate", "model", "evaluate_{model}", ("train",), Run.evaluate, "evaluate.scores:evaluate",
              check="evaluate.gate:enforce_gate", from_training=True),
    StageType("index", "model", "plan_export", ("evaluate",), Run.index, "export.topk.index:build_indexes",
              applies=lambda run, model: bool(run.config.models[model].topk), from_training=True),
    StageType("export", "shard", "export", ("index",), Run.export, "export.shard:export_shard",
              reads_parent=True, from_training=True),
    StageType("publish", "run", "publish", ("export",), None, "runner.publish:publish"),
)
# fmt: on
STAGES = {stage.name: stage for stage in _TABLE}


class Step(NamedTuple):
    stage: str
    model: str | None = None
    shard: int | None = None

    def __str__(self) -> str:
        return " ".join(str(word) for word in self if word is not None)

    @property
    def arguments(self) -> list[str | int]:
        return [each for each in (self.model, self.shard) if each is not None]

    def stage_in(self, run: Run) -> Stage[Any]:
        folder = STAGES[self.stage].folder
        assert folder
        return folder(run, *self.arguments)


def steps_of(run: Run, until: str = "publish") -> list[Step]:
    """The steps in order, up to the last stage with the name or the task `until`."""
    models = sorted(run.config.models, key=lambda name: bool(run.config.models[name].inputs().start_from))
    scopes: dict[str, list[dict[str, Any]]] = {
        "run": [{}],
        "model": [{"model": model} for model in models],
        "shard": [{"shard": shard} for shard in range(run.config.export.shards)],
    }
    last = max(number for number, stage in enumerate(_TABLE) if until in (stage.name, stage.task))
    steps = (Step(stage.name, **scope) for stage in _TABLE[: last + 1] for scope in scopes[stage.scope])
    return [step for step in steps if STAGES[step.stage].applies(run, *step.arguments)]


def stored_stages(run: Run) -> dict[Step, Stage[Any]]:
    return {step: step.stage_in(run) for step in steps_of(run) if STAGES[step.stage].folder}


def stage_folders(run: Run) -> list[str]:
    """The names, under `stages`, of every folder that the run uses."""
    paths = (stage.folder.url.removeprefix(f"{run.home}/stages/") for stage in stored_stages(run).values())
    return list(dict.fromkeys(path.partition("/")[0] for path in paths))
