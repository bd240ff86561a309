"""The gates between training and publishing, and what a failure does to the run."""

import datetime as dt
import logging

from graphmill.config.evaluate import GATE_NAMES, MIN_USERS
from graphmill.errors import InputError
from graphmill.evaluate.blame import blame_day, is_published
from graphmill.evaluate.findings import quality_warnings
from graphmill.evaluate.history import read_evaluation
from graphmill.store.outputs import Check, Evaluated
from graphmill.store.run import Run

log = logging.getLogger(__name__)

_DESPITE_SIZE = ("no_signal", "unlike_day")  # less data explains the other default gates


def override_of(run: Run, model: str, check: Check) -> str | None:
    """The reason for which a run goes on though the check has failed. The user's own thresholds always hold."""
    if check.measure not in GATE_NAMES:
        return None
    if run.plan.accept_quality:
        return run.plan.accept_quality
    if check.measure not in _DESPITE_SIZE and run.validate.output.volume_accepted:
        return run.validate.output.volume_accepted
    # A rerun on the same files, say with new stock, meets the same test cases.
    if check in run.evaluate(model).output.checks and is_published(run, model):
        version = run.versions.history().good(run.plan.date + dt.timedelta(1))[-1]
        if (earlier := read_evaluation(run, model, version)) and check.measure in {
            each.measure for each in earlier.failed
        }:
            return f"it was accepted for version {version}"
    return None


def overrides_of(run: Run, model: str) -> dict[str, str]:
    """The reason for each gate that has failed and does not stop the run."""
    return {each.measure: reason for each in run.evaluation(model).failed if (reason := override_of(run, model, each))}


def enforce_gate(run: Run, model: str) -> None:
    evaluated = run.evaluate(model).output
    _enforce(run, model, evaluated)
    for warning in quality_warnings(run.config, model, evaluated.metrics):
        log.warning("%s", warning)
    if evaluated.undecided:
        log.warning(
            'the gate of model "%s" is inconclusive on %s: it needs evaluate.min_cases (%d) cases, of %d users',
            model,
            ", ".join(evaluated.undecided),
            min_cases := run.config.thresholds_of(model).cases_needed,
            min(MIN_USERS, min_cases),
        )


def enforce_comparison(run: Run, model: str) -> None:
    _enforce(run, model, run.compare(model).output)


def enforce_all(run: Run, model: str) -> None:
    """Both stages must be complete."""
    _enforce(run, model, run.evaluate(model).output)
    if run.config.models[model].topk:
        enforce_comparison(run, model)


def _enforce(run: Run, model: str, evaluated: Evaluated) -> None:
    if not (failed := [check for check in evaluated.failed if not override_of(run, model, check)]):
        return
    lines = [f'Model "{model}" did not pass its gate, so it was not published.']
    lines += [f"  {check.measure} is {check.observed:g}, and the rule is: {check.rule}" for check in failed]
    if names := list(dict.fromkeys(check.measure for check in failed if check.measure in GATE_NAMES)):
        lines += [
            "Look at the day's input, the catalogue and what has changed in the config. Mend it, and run again.",
            'If this is right, run again with --accept-quality "the reason", or the trigger parameter accept_quality.',
            f"To turn this gate off for good, add it to evaluate.accept: [{', '.join(names)}].",
        ]
    else:
        lines += ["Look at the day's input and the model's settings, or change the threshold under evaluate."]
    if blame_day(run, model, failed) and run.config.window_days > 1:
        lines += [f"Later runs leave {run.plan.date} out of their window, until it is replaced or published."]
    raise InputError("\n".join(lines))
