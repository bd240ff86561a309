"""The table of stages, from which the runner, the DAG, retention and the report all follow.

Work is named and not imported, so a host that only trains or exports needs no Spark.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from graphmill.config.model import regular_models
from graphmill.config.schema import Config
from graphmill.store.run import Run
from graphmill.store.splits import View
from graphmill.store.stage import Stage


class StageType(NamedTuple):
    """Its functions take the run, and then the model or the shard if the scope is one."""

    name: str
    scope: Literal["run", "model", "shard"]
    task: str  # its task in Airflow
    needs: tuple[str, ...]
    folder: Callable[..., Stage[Any]] | None  # named by a fingerprint of all that the result depends on
    work: str  # "module:function", which also takes Spark or the workers if it runs there, and an attempt's name
    # Workers are Spark's executors for a large log. On hosts, the work takes the host and commits by itself.
    runs_in: Literal["process", "spark", "workers", "hosts"] = "process"
    applies: Callable[..., bool] = lambda *_: True
    in_config: Callable[[Config, Any], bool] = lambda *_: True  # as `applies`, where the DAG must know it too
    view: View = "gated"  # of the run that its functions get
    check: str | None = None  # called after the step, even if it had no work
    only_for: str | None = None  # it is not needed once this stage is complete
    reads_parent: bool = False
    from_training: bool = False  # it is stale once a model has been trained again
    kept_without: tuple[str, ...] | None = None  # retention keeps it for older versions, but for these folders


def _has_samples(run: Run, model: str) -> bool:
    return run.config.models[model].inputs().samples is not None


def _has_lists(run: Run, model: str) -> bool:
    return bool(run.config.models[model].topk)


def _has_baselines(run: Run, model: str) -> bool:
    return any(each.fallback or run.target_of_test(model, each) for each in run.config.models[model].topk.values())


def _has_fallbacks(run: Run, model: str) -> bool:
    return run.config.models[model].has_fallback


def _has_labels(run: Run) -> bool:
    return any(model.inputs().labels for model in run.config.models.values())


def _reads_columns(run: Run) -> bool:
    has_rules = any(each.columns for model in run.config.models.values() for each in model.topk.values())
    return has_rules or any(each.title for each in run.config.nodes.values())


def _inner(stage: StageType) -> StageType:
    """The same work without the latest period, for the members of a blend."""
    return stage._replace(
        name=f"inner_{stage.name}",
        only_for=stage.only_for and "inner",
        view="inner",
        in_config=lambda config, model: model in config.members if model else bool(config.members),
    )


def _refit(stage: StageType) -> StageType:
    """The same work with nothing held out."""
    return stage._replace(
        name=f"refit_{stage.name}",
        only_for=stage.only_for and "refit",
        view="final",
        in_config=lambda config, _: config.refits,
    )


# fmt: off
_WALKS = StageType("walks", "model", "walks", ("dataset",), Run.walks, "walks.generate:generate_walks", "spark",
                   applies=_has_samples, only_for="train")
_BASELINES = StageType("baselines", "model", "walks", ("dataset",), Run.baselines, "ranking.baselines:store_baselines",
                       "workers", applies=_has_baselines)
_TRAIN = StageType("train", "model", "train_{model}", ("walks", "inherit", "labels", "inner"), Run.train,
                   "train.engines:train", "hosts", reads_parent=True)
_TABLE = (
    # An older version keeps its quarantine and Data Docs, and the dataset and catalogue that `score` reads.
    StageType("validate", "run", "validate", (), lambda run: run.validate, "ingest.validate:validate", "spark",
              kept_without=("accepted",)),
    StageType("dataset", "run", "graph", ("validate",), lambda run: run.dataset, "dataset.build:build_dataset",
              "spark", check="runner.preflight.counts:check_counts", kept_without=()),
    StageType("catalogue", "run", "graph", ("dataset",), lambda run: run.catalogue,
              "ingest.catalogue:store_catalogue", "spark", applies=_reads_columns,
              check="runner.preflight.counts:check_regular_rules", kept_without=()),
    _WALKS, _inner(_WALKS), _refit(_WALKS),
    _BASELINES, _refit(_BASELINES)._replace(applies=_has_fallbacks),
    StageType("inherit", "model", "walks", ("dataset",), Run.inherit, "dataset.warm_start:map_to_parent", "spark",
              applies=lambda run, model: model in run.plan.warm_models, reads_parent=True),
    StageType("labels", "run", "walks", ("dataset",), lambda run: run.labels, "ingest.labels:store_labels",
              applies=_has_labels),
    _inner(_TRAIN)._replace(name="inner", task="inner_{model}", needs=("inner_walks", "labels")),
    _TRAIN,
    StageType("evaluate", "model", "evaluate_{model}", ("train",), Run.evaluate, "evaluate.scores:evaluate",
              check="evaluate.gate:enforce_gate", from_training=True),
    _refit(_TRAIN)._replace(name="refit", task="refit_{model}", needs=("evaluate",)),
    StageType("list_plan", "model", "plan_export", ("evaluate", "refit"), Run.list_plan,
              "ranking.lists.plan:plan_lists", applies=_has_lists, view="final", from_training=True),
    StageType("compare", "model", "plan_export", ("list_plan",), Run.compare, "evaluate.published:compare_with_live",
              applies=_has_lists, view="final", check="evaluate.gate:enforce_comparison", from_training=True),
    StageType("export", "shard", "export", ("compare",), Run.export, "export.shard:export_shard",
              view="final", reads_parent=True, from_training=True),
    StageType("shadow_export", "model", "export", ("export",), Run.shadow_export, "export.shard:export_shadow",
              in_config=lambda config, model: bool(model) and config.models[model].shadow,
              view="final", reads_parent=True, from_training=True),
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

    def view_of(self, run: Run) -> Run:
        return run.with_view(STAGES[self.stage].view)

    def stage_in(self, run: Run) -> Stage[Any]:
        folder = STAGES[self.stage].folder
        assert folder
        return folder(self.view_of(run), *self.arguments)


def place_of(config: Config, stage: StageType, model: str | None) -> str:
    """Where a step runs. That is the stage's `runs_in`, but for a model that is fitted by the workers."""
    return "workers" if stage.runs_in == "hosts" and config.models[str(model)].engine == "workers" else stage.runs_in


def is_trial(config: Config, step: Step) -> bool:
    """Whether only shadows need the step, so that its failure stops no run."""
    if not step.model:
        return False
    if config.models[step.model].shadow:
        return True
    if STAGES[step.stage].view != "inner":
        return False
    return step.model not in config.model_copy(update={"models": regular_models(config.models)}).members


def models_in_order(config: Config) -> list[str]:
    """Each comes after those that it builds on."""
    inputs = {name: model.inputs() for name, model in config.models.items()}
    return sorted(inputs, key=lambda name: (bool(inputs[name].members), bool(inputs[name].start_from)))


def steps_of(run: Run, until: str = "publish") -> list[Step]:
    """The steps in order, up to the last stage with the name or the task `until`.

    The trial steps come last before publishing, one model after another.
    """
    config, models = run.config, models_in_order(run.config)
    scopes: dict[str, list[dict[str, Any]]] = {
        "run": [{}],
        "model": [{"model": model} for model in models],
        "shard": [{"shard": shard} for shard in range(run.export_shards)],
    }
    last = max(number for number, stage in enumerate(_TABLE) if until in (stage.name, stage.task))
    steps = ((stage, Step(stage.name, **scope)) for stage in _TABLE[: last + 1] for scope in scopes[stage.scope])
    wanted = [
        step for stage, step in steps if stage.in_config(config, step.model) and stage.applies(run, *step.arguments)
    ]

    def turn(step: Step) -> tuple[bool, int]:
        return step.stage == "publish", models.index(str(step.model)) if is_trial(config, step) else -1

    return sorted(wanted, key=turn)


def stored_stages(run: Run) -> dict[Step, Stage[Any]]:
    return {step: step.stage_in(run) for step in steps_of(run) if STAGES[step.stage].folder}


def stage_folders(run: Run) -> list[str]:
    """The names, under `stages`, of every folder that the run uses."""
    paths = (stage.folder.url.removeprefix(f"{run.home}/stages/") for stage in stored_stages(run).values())
    return list(dict.fromkeys(path.partition("/")[0] for path in paths))
