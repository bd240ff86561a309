"""`graphmill run`: the stages in turn, with progress bars and a closing summary."""

import logging
import time
from itertools import groupby
from typing import Annotated, Literal

import typer

from graphmill.cli.bars import showing_progress
from graphmill.cli.options import ConfigFile, Date
from graphmill.cli.output import notes, results
from graphmill.cli.summary import summarize
from graphmill.cli.sync import follow_live_version, sync_sinks
from graphmill.cli.trials import execute_apart
from graphmill.config.dates import data_date
from graphmill.config.loader import load_config
from graphmill.config.schema import Config
from graphmill.errors import GraphmillError, InputError
from graphmill.runner.alerts import Alerter, alert_on_broken_config
from graphmill.runner.preflight.machine import require_devices
from graphmill.runner.runner import Runner
from graphmill.runner.stages import STAGES, Step, is_trial, steps_of
from graphmill.runtime import progress
from graphmill.runtime.terminal import Terminated
from graphmill.store.run_status import record_stop

log = logging.getLogger(__name__)

StageName = Literal["validate", "graph", "walks", "train", "export", "publish"]


def run(
    config: ConfigFile,
    date: Date = None,
    until: Annotated[StageName, typer.Option(help="The last stage to run.")] = "publish",
    host: Annotated[int, typer.Option(min=0, help="Which of train.hosts this is. Hosts after 0 only train.")] = 0,
    accept_volume: Annotated[
        str | None, typer.Option(metavar="REASON", help="Accept an unusual number of rows, and record why.")
    ] = None,
    accept_quality: Annotated[
        str | None,
        typer.Option(metavar="REASON", help="Publish lists that a default gate has stopped, and record why."),
    ] = None,
) -> None:
    """Run the pipeline for one data date. Stages that are complete are skipped."""
    if host:
        _join(load_config(config), date, host, accept_volume, accept_quality)
        return
    try:
        settings = load_config(config)
    except InputError as error:
        alert_on_broken_config(config, error)
        raise
    run_config(settings, date, until, accept_volume, accept_quality)


def _join(config: Config, date: str | None, host: int, accept_volume: str | None, accept_quality: str | None) -> None:
    from graphmill.runner.plan import start_run

    if host >= config.train.hosts:
        raise InputError(f"--host is {host}, but train.hosts is {config.train.hosts}. Hosts are numbered from 0.")
    this = start_run(config, data_date(date, config.timezone), accept_volume, accept_quality)
    shared = [name for name, model in config.models.items() if model.engine == "distributed"]
    steps = [step for step in steps_of(this) if STAGES[step.stage].runs_in == "hosts" and step.model in shared]
    with Runner(this, host) as runner:
        execute_steps(runner, steps)
    for model, (failure, _) in runner.failures.items():
        log.warning("%s", failure.describe(model, config.models[model].shadow))


def run_config(
    config: Config,
    date: str | None,
    until: str = "publish",
    accept_volume: str | None = None,
    accept_quality: str | None = None,
) -> None:
    from graphmill.runner.plan import start_run

    started, day, this = time.monotonic(), data_date(date, config.timezone), None
    is_done = False  # but for the sinks, which the home page shows from their own state
    try:
        this = start_run(config, day, accept_volume, accept_quality)
        steps = steps_of(this, until)
        if any(step.stage == "train" for step in steps) and not this.published_version():
            require_devices(config)
        try:
            with Runner(this) as runner:
                worked = _execute_with_trials_apart(runner, steps)
        except GraphmillError:
            if config.sinks and this.published_version():  # it has failed after the switch
                sync_sinks(config)
            raise
        if until != "publish":
            results.print(f"Stopped after {until}, as asked. Nothing was published.")
            return
        summarize(this, worked, time.monotonic() - started)
        Alerter(config).after_publishing(this)
        is_done = True
        sync_sinks(config)
    except (Exception, Terminated) as error:
        if not is_done:
            record_stop(config, day, error, this)
        Alerter(config).stopped(day, error, this)
        if not isinstance(error, Terminated):
            _forget_anyway(config)
        raise


def _forget_anyway(config: Config) -> None:
    """A deletion does not wait for a good day. What stopped the run stays the error that the command reports."""
    from graphmill.runner.forgetting import clean_live_version

    try:
        if config.delete and (copy := clean_live_version(config)):
            follow_live_version(config, copy, again="graphmill forget CONFIG")
    except (GraphmillError, OSError) as error:
        log.warning("deleted IDs may still be served: %s", error)


def _execute_with_trials_apart(runner: Runner, steps: list[Step]) -> bool:
    run, worked = runner.run, False
    for trial, group in groupby(steps, lambda step: step.model if is_trial(run.config, step) else None):
        if not trial:
            worked |= execute_steps(runner, list(group))
        elif not run.published_version():
            execute_apart(run, trial, list(group))
    return worked


def execute_steps(runner: Runner, steps: list[Step]) -> bool:
    """Show the progress of each stage and model. Returns whether any step had work to do."""
    labels = {step: str(step._replace(shard=None)) for step in steps}
    width, worked = max(map(len, labels.values()), default=0), False
    for label, group in groupby(steps, labels.__getitem__):
        started, own, had_work = time.monotonic(), list(group), False
        with showing_progress(label):
            for done, step in enumerate(own):
                with progress.part(done / len(own), (done + 1) / len(own)):
                    had_work |= runner.execute(step)
        outcome = f"{time.monotonic() - started:6.1f} s" if had_work else "already complete"
        notes.print(f"{label:{width}}  {outcome}", style=None if had_work else "dim")
        worked |= had_work
    return worked
