"""The start of a run: find its input and its parent, and freeze them with the config."""

import datetime as dt

from graphmill.config.registry import code_of
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.deletions import record_requests
from graphmill.ingest.partitions import find_input
from graphmill.runner.lineage import can_warm_start, previous_version, run_of
from graphmill.runner.readings import begin_reading
from graphmill.runner.retention import renew_lease
from graphmill.store.location import Location
from graphmill.store.run import Plan, Run


def start_run(
    config: Config, date: dt.date, accept_volume: str | None = None, accept_quality: str | None = None
) -> Run:
    record_requests(config, date)  # first, so that they hold even if this run goes no further
    previous = previous_version(config, date)
    inputs, lists = find_input(config, date)
    plan = Plan(
        date=date,
        config=config,
        inputs=inputs,
        lists=lists,
        sources=[read_source(entry.source) for entry in config.propagate],
        previous=previous.version if previous else None,
        warm_models=[name for name in config.models if previous and can_warm_start(config, name, previous)],
        accept_volume=(accept_volume or "").strip() or None,
        accept_quality=(accept_quality or "").strip() or None,
        reading=begin_reading(config, date),
        code={name: code for name, model in config.models.items() if (code := code_of(model.algorithm))},
    )
    run = run_of(plan)
    if not run.published_version():
        renew_lease(run)  # first, or another run's retention could remove the plan
    run.freeze()
    return run


def read_source(url: str) -> str:
    try:
        return Location(url).read().decode("utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"propagate: there is no file at {url}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"propagate: {url} is not UTF-8 text. Save it as UTF-8.") from None
