"""The start of a run: find its input and its parent, and freeze them with the config."""

import datetime as dt
import logging
import statistics

from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.partitions import find_input
from graphmill.store.location import Location
from graphmill.store.retention import renew_lease
from graphmill.store.run import Plan, Run, home_of
from graphmill.store.versions import VersionManifest, Versions

log = logging.getLogger(__name__)

_HISTORY_DAYS = 7


def start_run(config: Config, date: dt.date, accept_volume: str | None = None) -> Run:
    versions = Versions(home_of(config))
    # Only earlier dates, so that a backfill learns nothing from the future.
    by_date = versions.history().good_by_date(before=date)
    earlier = [versions.manifest(version) for version in list(by_date.values())[-_HISTORY_DAYS:]]
    inputs, lists = find_input(config, date)
    plan = Plan(
        date=date,
        config=config,
        inputs=inputs,
        lists=lists,
        sources=[read_source(entry.source) for entry in config.propagate],
        previous=earlier[-1].version if earlier else None,
        warm_models=[name for name in config.models if earlier and _can_warm_start(config, name, earlier[-1])],
        usual_rows={relation: _usual_rows(relation, earlier) for relation in config.inputs},
        accept_volume=(accept_volume or "").strip() or None,
    )
    run = Run.of(plan)
    if not run.published_version():
        renew_lease(run)  # first, or another run's retention could remove the plan
    run.freeze()
    return run


def _can_warm_start(config: Config, name: str, previous: VersionManifest) -> bool:
    model, before = config.models[name], previous.models.get(name)
    shape = model.table_shape(config.relations)
    fits = before is not None and before.table_shape == shape
    if model.warm_start and not fits:
        why = f"its tables are {before.table_shape}, not {shape}" if before else "it has no such model"
        log.warning('model "%s" starts cold, and not from version %s: %s', name, previous.version, why)
    return model.warm_start and fits


def _usual_rows(relation: str, earlier: list[VersionManifest]) -> list[int]:
    """The median day, and the last day if it was let through by hand, since that may be the new normal."""
    days = [manifest for manifest in earlier if relation in manifest.day_rows]
    if not days:
        return []
    ordinary = [manifest for manifest in days if not manifest.volume_accepted] or days
    median = statistics.median_high(manifest.day_rows[relation] for manifest in ordinary)
    overridden = [manifest.day_rows[relation] for manifest in days if manifest.volume_accepted]
    return [median, *overridden[-1:]]


def read_source(url: str) -> str:
    try:
        return Location(url).read().decode("utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"propagate: there is no file at {url}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"propagate: {url} is not UTF-8 text. Save it as UTF-8.") from None
