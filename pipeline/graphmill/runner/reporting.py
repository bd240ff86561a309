"""A run's report, with the times of its stages."""

from functools import partial
from typing import Any

from graphmill.report.findings import Cost
from graphmill.report.page import render_run
from graphmill.runner.stages import Step, stored_stages
from graphmill.store.run import Run
from graphmill.store.stage import Stage


def render_report(run: Run, version: str | None = None, error: str | None = None) -> str:
    """The page of a run that is about to publish `version`, or that has stopped with `error`."""
    return render_run(run, partial(_costs, run), version, error)


def _costs(run: Run) -> list[Cost]:
    """Models can share a stage, whose time should count once. The shards are added up."""
    stages, groups = stored_stages(run), dict[object, list[Step]]()
    for step, stage in stages.items():
        groups.setdefault(stage.folder if step.model else step.stage, []).append(step)
    costs = []
    for steps in groups.values():
        shards = f"{len(steps)} shards" if len(steps) > 1 else ""
        note = ", ".join(step.model for step in steps if step.model) or shards
        counted = [stages[step] for step in (steps[:1] if steps[0].model else steps)]
        costs.append(_cost(f"{steps[0].stage} ({note})" if note else steps[0].stage, counted))
    return costs


def _cost(name: str, stages: list[Stage[Any]]) -> Cost:
    if not all(stage.is_complete() for stage in stages):
        return Cost(name, None, 0)
    manifests = [stage.manifest for stage in stages]
    return Cost(name, sum(each.seconds for each in manifests), max(each.peak_memory for each in manifests))
