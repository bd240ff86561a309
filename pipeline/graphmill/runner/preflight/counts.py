"""What the graph's counts and the catalogue rule out, which should not wait for the walks.

The run checks its regular models. Each shadow is checked before its own first step.
"""

from collections.abc import Collection

from graphmill.config.model import regular_models
from graphmill.config.resources import Devices, InputSize
from graphmill.export.configs import render_configs
from graphmill.ingest.catalogue import catalogue_for, check_rules
from graphmill.runner.preflight.machine import require_devices
from graphmill.store.parts import read_table
from graphmill.store.run import Run


def check_counts(run: Run) -> None:
    render_configs(run)
    _require_room(run, regular_models(run.config.models))


def check_regular_rules(run: Run) -> None:
    _check_rules(run, regular_models(run.config.models))


def check_trial(run: Run, model: str) -> None:
    if any(each.columns for each in run.config.models[model].topk.values()):
        catalogue_for(run, [model])  # which says why, if the stored catalogue lacks one of its columns
        _check_rules(run, [model])
    _require_room(run.gated, [model])


def _check_rules(run: Run, names: Collection[str]) -> None:
    config, stage = (
        run.config.model_copy(update={"models": {name: run.config.models[name] for name in names}}),
        run.catalogue,
    )
    check_rules(config, {kind: read_table(stage.folder, file) for kind, file in stage.output.tables.items()})


def _require_room(run: Run, names: Collection[str]) -> None:
    if all(run.train(name).is_complete() for name in names):
        return
    stats, models = run.graph.stats, [run.config.models[name] for name in names]
    nodes, edges = ({name: each["count"] for name, each in stats[key].items()} for key in ("nodes", "edges"))
    size, host = InputSize(nodes, edges), Devices(1, None, False, "")
    for model in (model for model in models if model.engine != "distributed"):
        model.estimate(run.plan.config, size, host)  # which refuses a graph past the model's limit
    require_devices(run.config, size, names)
