"""The gate between training and publishing."""

import logging

from graphmill.errors import InputError
from graphmill.evaluate.findings import quality_warnings
from graphmill.store.run import Run

log = logging.getLogger(__name__)


def enforce_gate(run: Run, model: str, warn: bool = True) -> None:
    evaluated = run.evaluate(model).output
    if failed := [check for check in evaluated.checks if check.passed is False]:
        raise InputError(
            f'Model "{model}" did not pass its gate, so nothing was published.\n'
            + "".join(f"  {check.measure} is {check.observed:g}, and the rule is: {check.rule}\n" for check in failed)
            + "Look at the day's input and the model's settings, or change the threshold under evaluate."
        )
    for warning in quality_warnings(run.config, model, evaluated.metrics) if warn else ():
        log.warning("%s", warning)
    if warn and evaluated.undecided:
        log.warning(
            'the gate of model "%s" is inconclusive on %s: there are fewer cases than evaluate.min_cases (%d)',
            model,
            ", ".join(evaluated.undecided),
            run.config.evaluate.min_cases,
        )
