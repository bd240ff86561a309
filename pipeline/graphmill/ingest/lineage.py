"""What a new run takes from the versions that are already published."""

import datetime as dt
import logging
import statistics

from graphmill.config.schema import Config
from graphmill.store.run import Plan, Run, home_of
from graphmill.store.versions import VersionManifest, Versions

log = logging.getLogger(__name__)

_HISTORY_DAYS = 7


def earlier_versions(config: Config, date: dt.date) -> list[VersionManifest]:
    versions = Versions(home_of(config))
    # Only earlier dates, so that a backfill learns nothing from the future.
    by_date = versions.history().good_by_date(before=date)
    return [versions.manifest(version) for version in list(by_date.values())[-_HISTORY_DAYS:]]


def run_of(plan: Plan) -> Run:
    return Run.of(plan)


def can_warm_start(config: Config, name: str, previous: VersionManifest) -> bool:
    model, before = config.models[name], previous.models.get(name)
    shape = model.table_shape(config.relations)
    fits = before is not None and before.table_shape == shape
    if model.warm_start and not fits:
        why = f"its tables are {before.table_shape}, not {shape}" if before else "it has no such model"
        log.warning('model "%s" starts cold, and not from version %s: %s', name, previous.version, why)
    return model.warm_start and fits


def usual_rows(relation: str, earlier: list[VersionManifest]) -> list[int]:
    """The median day, and the last day if it was let through by hand, since that may be the new normal."""
    days = [manifest for manifest in earlier if relation in manifest.day_rows]
    if not days:
        return []
    ordinary = [manifest for manifest in days if not manifest.volume_accepted] or days
    median = statistics.median_high(manifest.day_rows[relation] for manifest in ordinary)
    overridden = [manifest.day_rows[relation] for manifest in days if manifest.volume_accepted]
    return [median, *overridden[-1:]]
