"""A model's figures in recent versions, from which the gates know what is usual."""

import datetime as dt
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from graphmill.store.outputs import Evaluated
from graphmill.store.run import Run

_VERSIONS = 14


def read_evaluation(run: Run, model: str, version: str) -> Evaluated | None:
    try:
        metrics = json.loads((run.versions.folder(version) / f"{model}/metrics.json").read())
        return Evaluated.model_validate(metrics["evaluation"])
    except (OSError, ValueError, KeyError, TypeError):  # it lacks the model, or is damaged
        return None


class History:
    """Of the dates before `before`. It starts again at a version that was accepted though it had failed a gate."""

    def __init__(self, run: Run, model: str, before: dt.date) -> None:
        versions = list(run.versions.history().good_by_date(before).values())[-_VERSIONS:]
        with ThreadPoolExecutor(8) as pool:
            self._evaluations = list(filter(None, pool.map(partial(read_evaluation, run, model), versions)))
        # A version has a failed check only if that was accepted.
        if accepted := [place for place, each in enumerate(self._evaluations) if each.failed]:
            del self._evaluations[: accepted[-1]]
            self._evaluations[0].metrics.pop("day", None)  # which compares it with the days before it

    def like(self, today: dict[str, Any], path: tuple[str, ...], *keys: str) -> list[dict[str, Any]]:
        """The figures at this path of each version's metrics that agree with today's on some keys, oldest first."""
        found = []
        for evaluation in self._evaluations:
            figures = evaluation.metrics
            for step in path:
                figures = figures.get(step, {})
            if figures and all(figures.get(key) == today.get(key) for key in keys):
                found.append(figures)
        return found
