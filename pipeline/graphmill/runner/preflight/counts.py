"""What the graph's counts and the catalogue rule out, which should not wait for the walks.

The run checks its regular models. Each shadow is checked before its own first step.
"""

from collections.abc import Collection

from graphmill.config.model import regular_models
from graphmill.config.resources import Clicks, Devices, InputSize, Resources
from graphmill.config.schema import Config
from graphmill.dataset.view import Dataset
from graphmill.errors import InputError
from graphmill.export.configs import render_configs
from graphmill.ingest.catalogue import catalogue_for
from graphmill.ingest.rule_checks import check_pins, check_rules
from graphmill.runner.preflight.machine import free_disk, free_temp_disk, require_devices
from graphmill.runtime.usage import format_bytes, usable_memory
from graphmill.store.parts import read_table
from graphmill.store.run import Run

_CLEAR_MISS = 1.5


def check_counts(run: Run) -> None:
    render_configs(run)
    _check_pins(run, regular_models(run.config.models))
    _require_room(run, regular_models(run.config.models))


def check_regular_rules(run: Run) -> None:
    _check_rules(run, regular_models(run.config.models))


def check_trial(run: Run, model: str) -> None:
    if any(each.columns for each in run.config.models[model].topk.values()):
        catalogue_for(run, [model])  # which says why, if the stored catalogue lacks one of its columns
        _check_rules(run, [model])
    _check_pins(run.gated, [model])
    _require_room(run.gated, [model])


def _check_rules(run: Run, names: Collection[str]) -> None:
    stage = run.catalogue
    tables = {kind: read_table(stage.folder, file) for kind, file in stage.output.tables.items()}
    check_rules(run.config, names, tables)


def _check_pins(run: Run, names: Collection[str]) -> None:
    check_pins(run.config, names, Dataset.of(run).indices)


def _require_room(run: Run, names: Collection[str]) -> None:
    if all(run.train(name).is_complete() for name in names):
        return
    stats, dataset = run.graph.stats, Dataset.of(run)
    nodes, edges = ({name: each["count"] for name, each in stats[key].items()} for key in ("nodes", "edges"))
    size = InputSize(nodes, edges, Clicks(dataset.num_clicks), rows=dataset.num_events - dataset.num_clicks)
    for name in (name for name in names if run.config.models[name].engine != "distributed"):
        model = run.config.models[name]
        needs = model.estimate(run.config, size, Devices(1, None, False, ""))  # which refuses a graph past its limit
        if model.engine == "workers" and not run.final.train(name).is_complete():
            _require_host(run.config, name, needs)
    require_devices(run.config, size, names)


def _require_host(config: Config, name: str, needs: Resources) -> None:
    """For a model that is fitted where the dataset was. An estimate can be too high, so a near miss is tried."""
    temp_folder, free_temp = free_temp_disk()
    for what, needed, there, advice in (
        ("memory", needs.memory, usable_memory(), needs.advice),
        ("disk in the workdir", needs.disk + needs.scratch_disk, free_disk(config), "Make room, or move workdir."),
        (f"disk in {temp_folder}", needs.temp_disk, free_temp, "Make room, or point TMPDIR at a larger disk."),
    ):
        if there is not None and needed > _CLEAR_MISS * there:
            raise InputError(
                f'Model "{name}" needs about {format_bytes(needed)} of {what}, and there are {format_bytes(there)}.'
                f"\n{advice}"
            )
