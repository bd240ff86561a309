"""`graphmill check`: what would stop a run, and what it will need, before any of it is done."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.text import Text

from graphmill.cli.options import ConfigFile, Date
from graphmill.cli.output import results
from graphmill.config.dates import data_date
from graphmill.config.loader import load_config
from graphmill.config.resources import InputSize
from graphmill.config.schema import Config
from graphmill.errors import GraphmillError, InputError
from graphmill.runner.alerts import open_channels
from graphmill.runner.preflight import machine
from graphmill.runner.preflight.resources import RunResources, estimate_resources
from graphmill.runtime.usage import format_bytes, format_seconds, usable_cores, usable_memory
from graphmill.store.run import home_of
from graphmill.store.versions import Versions


class _Checklist:
    def __init__(self) -> None:
        self.failed = False

    @contextmanager
    def item(self, name: str) -> Iterator[list[str]]:
        """Print what the block found, or the error that it raised, and go on."""
        findings: list[str] = []
        mark = ("ok  ", "green")
        try:
            yield findings
        except InputError as error:
            self.failed, mark = True, ("FAIL", "bold red")
            findings += str(error).splitlines()
        results.print(Text.assemble(mark, f"  {name:10}", ("\n" + " " * 16).join(findings)))


def check(config: ConfigFile, date: Date = None) -> None:
    """Check the config, Java, packages, storage, devices and input, and estimate memory, disk and time."""
    settings, checklist = load_config(config), _Checklist()
    with checklist.item("config") as found:
        found.append(f"{settings.name}: {'; '.join(_sections(settings))}")
    with checklist.item("Java") as found:
        found.append(machine.check_java())
    with checklist.item("storage") as found:
        found.append(machine.check_storage(settings))
        Versions(home_of(settings)).history()  # which refuses a log that has lost records
    for name in settings.sinks:
        with checklist.item("sink") as found:
            found.append(_describe_sink(settings, name))
    if settings.alerts.to:
        with checklist.item("alerts") as found:
            found.append(f"Apprise accepts {len(open_channels(settings.alerts))} URLs. Nothing was sent")
    installed = False
    with checklist.item("packages") as found:
        found.append(machine.check_packages())
        installed = True
    if installed:
        _check_sizes(checklist, settings, date)
    if checklist.failed:
        raise typer.Exit(InputError.exit_code)


def _describe_sink(config: Config, name: str) -> str:
    from graphmill.export.sinks.sync import connected

    try:
        with connected(config, name) as server:
            return f"{name} answers, and serves {serving[0] if (serving := server.serving()) else 'nothing yet'}"
    except GraphmillError as error:
        raise InputError(f"{name}: {error}") from None


def _sections(config: Config) -> Iterator[str]:
    if config.sessions:
        yield "sessions"
    for title, names in (("relations", config.edges), ("features", config.features), ("models", config.models)):
        if names:
            yield f"{title} {', '.join(names)}"


def _describe(config: Config, size: InputSize) -> Iterator[str]:
    rows = size.rows + size.clicks.total + size.features.rows
    yield f"{rows:,} rows, {format_bytes(size.input_bytes)}, in {size.files:,} file{'s' * (size.files > 1)}"
    if config.edges:
        yield f"about {size.num_nodes:,} nodes and {size.num_edges:,} edges"
    if config.sessions:
        clicks, items, examples = size.clicks
        yield f"{clicks:,} clicks on about {items:,} items: about {examples:,} examples before filters and the test"
    if config.features:
        yield f"features have about {size.features.tokens:,} categories and dense positions"
    if size.features.new_nodes:
        yield f"about {size.features.new_nodes:,} nodes come from the features alone"
    yield from (f'relation "{name}" is a query, and is not counted' for name, each in config.edges.items() if each.sql)


def _check_sizes(checklist: _Checklist, config: Config, date: str | None) -> None:
    from graphmill.runner.plan import read_source
    from graphmill.runner.preflight.input_size import measure_input

    devices = size = needs = None
    with checklist.item("devices") as found:
        devices = machine.find_devices(config)
        found.append(devices.description)
    with checklist.item("input") as found:
        for entry in config.propagate:
            read_source(entry.source)
        surveyed = measure_input(config, data_date(date, config.timezone))
        found += [*_describe(config, surveyed), *(f"warning: {warning}" for warning in surveyed.warnings)]
        if surveyed.failures:
            raise InputError("\n".join(surveyed.failures))
        size = surveyed
    if not (devices and size):
        return
    with checklist.item("memory") as found:
        needs = estimate_resources(config, size, devices)
        found.append(
            f"about {format_bytes(needs.train_memory)} to train and up to {format_bytes(needs.spark_memory)} for a "
            f"local Spark, of {format_bytes(usable_memory())}"
        )
        found += [f"about {format_bytes(needs.device_memory)} on each GPU"] * devices.on_gpu
        if needs.train_memory > usable_memory() and not config.train.launch:
            raise InputError(needs.advice)
        if devices.on_gpu and devices.memory is not None and needs.device_memory > devices.memory:
            raise InputError("Lower dim or batch_size, or use a larger card.")
    if needs:
        _check_disks(checklist, config, needs)
        with checklist.item("time") as found:
            found.append(_describe_time(needs))


def _describe_time(needs: RunResources) -> str:
    without = f", besides training and exporting {', '.join(needs.untimed_models)}" if needs.untimed_models else ""
    return f"roughly {format_seconds(needs.seconds)} on {usable_cores()} cores{without}"


def _check_disks(checklist: _Checklist, config: Config, needs: RunResources) -> None:
    with checklist.item("disk") as found:
        free, more = machine.free_disk(config), max(needs.checkpoint_disk, needs.scratch_disk)
        found.append(
            f"about {format_bytes(needs.disk)} for a run, and up to {format_bytes(more)} more for "
            "checkpoints and scratch files" + ("" if free is None else f", of {format_bytes(free)} free")
        )
        if free is not None and needs.disk + needs.scratch_disk > free:
            raise InputError("Make room, or move workdir.")
    with checklist.item("scratch") as found:
        folder, free = machine.free_spark_disk(config)
        is_local = config.spark.master.startswith("local")
        where = f"in {folder}, of {format_bytes(free)} free" if is_local else "on all executors together"
        found.append(f"about {format_bytes(needs.spark_disk)} for Spark's shuffles and walks {where}")
        if is_local and needs.spark_disk > free:
            raise InputError("Make room, or point spark.local.dir, under spark.conf, at a larger disk.")
    if not needs.temp_disk:
        return
    with checklist.item("temp") as found:
        folder, free = machine.free_temp_disk()
        where = "on each host that trains" if config.train.launch else f"in {folder}, of {format_bytes(free)} free"
        found.append(f"about {format_bytes(needs.temp_disk)} for a model's temporary files {where}")
        if needs.temp_disk > free and not config.train.launch:
            raise InputError("Make room, point TMPDIR at a larger disk, or lower train.processes.")
