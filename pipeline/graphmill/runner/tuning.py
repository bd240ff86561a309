"""A search of one model's settings. Each trial is a run of its own, so the trials share the dataset and the walks."""

import datetime as dt
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import optuna

from graphmill.config import registry
from graphmill.config.schema import Config
from graphmill.errors import InputError, suggest
from graphmill.evaluate.scores import evaluate
from graphmill.runner.plan import start_run
from graphmill.runner.retention import end_lease
from graphmill.runner.runner import Runner
from graphmill.runner.stages import Step, steps_of
from graphmill.store.run import Run
from graphmill.store.splits import LATEST_SHARE

log = logging.getLogger(__name__)


class Trial(NamedTuple):
    settings: dict[str, Any]  # those that differ from the config
    measure: str
    value: float


def tune(
    config: Config, name: str, date: dt.date, seconds: float, execute: Callable[[Runner, list[Step]], object]
) -> list[Trial]:
    """The first trial has the config's own settings. A trial that has begun is finished."""
    if name not in config.models:
        raise InputError(f'--model is "{name}", which the config lacks. {suggest(name, config.models)}')
    if not (space := config.models[name].SEARCH_SPACE):
        raise InputError(f"{config.models[name].algorithm} has no setting to search. Name another model.")
    planned = start_run(_alone(config, name), date)
    first = Run.of(planned.plan.model_copy(update={"previous": None, "warm_models": []}))
    first.freeze()
    with Runner(first) as runner:
        execute(runner, steps_of(first, "train"))
    trials = [_measure(first, name, {})]

    def objective(trial: optuna.Trial) -> float:
        settings = {
            key: trial.suggest_categorical(key, each)
            if isinstance(each, list)
            else float(f"{trial.suggest_float(key, *each, log=True):.2g}")
            for key, each in space.items()
        }
        if not (done := next((each for each in trials if each.settings == settings), None)):
            trials.append(done := _try(first, name, settings))
        elif len(trial.study.trials) > 10 * len(trials):  # a small space has been searched
            trial.study.stop()
        return done.value

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=config.seed % 2**32, n_startup_trials=5)
    optuna.create_study(direction="maximize", sampler=sampler).optimize(objective, timeout=seconds)
    return trials


def _alone(config: Config, name: str) -> Config:
    """Only this model, on the config's held-out data or else on the latest period."""
    inputs = config.models[name].inputs()
    models = {each: config.models[each] for each in (*inputs.models, name)}
    config = config.model_copy(update={"models": models, "propagate": []})
    evaluate: dict[str, Any] = {"refit": False, "min_cases": 1}
    learnt = config.holdout.learnt_by(models[name])
    if config.holdout.named in learnt and models[name].named_target(learnt):
        evaluate["holdout"] = _listed_relation(config, name)
    elif inputs.data == "edges" and config.holdout.named not in learnt:
        evaluate |= (
            {"holdout": False}
            if inputs.labels
            else {"holdout": _listed_relation(config, name), "fraction": LATEST_SHARE}
        )
    if inputs.data == "sessions" and config.sessions and not config.sessions.has_test:
        sessions = config.sessions.model_copy(update={"test_fraction": LATEST_SHARE})
        config = config.model_copy(update={"sessions": sessions})
    return config.model_copy(update={"evaluate": config.evaluate.model_copy(update=evaluate)})


def _listed_relation(config: Config, name: str) -> str:
    """That of the model's target or of its first list, or else the first that it learns from."""
    model, holdout = config.models[name], config.holdout
    ways = filter(None, (holdout.way_of_list(model, each) for each in model.topk.values()))
    target = model.named_target(learnt := holdout.learnt_by(model))
    return (target and target.relation) or next((way.relation for way in ways), next(iter(learnt)))


def _try(first: Run, name: str, settings: dict[str, Any]) -> Trial:
    model = registry.parse(first.config.models[name].model_dump() | settings)
    config = first.config.model_copy(update={"models": first.config.models | {name: model}})
    run = Run.of(first.plan.model_copy(update={"config": config}))
    is_new = not run.train(name).is_complete()
    run.freeze()
    try:
        with Runner(run) as runner:
            runner.execute(Step("train", name))
        return _measure(run, name, settings)
    except InputError as error:
        log.warning("%s: %s", settings, str(error).splitlines()[0])
        return Trial(settings, "", 0)
    finally:
        if is_new:
            run.train(name).discard()
            run.train(name).folder.delete()
        if run.folder != first.folder:
            run.folder.delete()
            end_lease(run)


def _measure(run: Run, name: str, settings: dict[str, Any]) -> Trial:
    metrics = evaluate(run, name).metrics
    if run.config.models[name].inputs().labels:
        measure, value = "validation accuracy", metrics["labels"].get("validation_accuracy")
    elif found := next(iter(metrics.get("lists", {}).values()), None):
        measure, value = f"NDCG@{found['k']}", found["model"]["ndcg"]
    else:
        measure, value = f"Recall@{metrics['links']['k']}", metrics["links"].get("model", {}).get("recall")
    if value is None:
        raise InputError(f"No case is held out to measure {measure}. Use more data, or add a validation split.")
    log.info(
        "%s %.4f with %s",
        measure,
        value,
        ", ".join(f"{key} {each}" for key, each in settings.items()) or "the config's settings",
    )
    return Trial(settings, measure, value)
