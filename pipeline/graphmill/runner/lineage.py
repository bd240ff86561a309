"""What a new run takes from the versions that are already published."""

import datetime as dt
import logging
import statistics

from graphmill.config.schema import Config
from graphmill.store.history import order_of
from graphmill.store.manifest import VersionManifest
from graphmill.store.run import Plan, Run, home_of
from graphmill.store.versions import Versions

log = logging.getLogger(__name__)

_HISTORY_DAYS = 7


def earlier_versions(config: Config, date: dt.date) -> list[VersionManifest]:
    """The last good version of each recent date, oldest first. The last of them is the run's previous version."""
    versions, by_date = Versions(home_of(config)), dict[dt.date, VersionManifest]()
    # Only earlier dates, so that a backfill learns nothing from the future.
    for version in reversed(versions.history().good(before=date)):
        if len(by_date) == _HISTORY_DAYS:
            break
        day = order_of(version)[0]
        if day not in by_date and (manifest := versions.usable(version, () if by_date else _read_of_previous(config))):
            by_date[day] = manifest
    return list(reversed(by_date.values()))


def _read_of_previous(config: Config) -> tuple[str, ...]:
    """The folders of the previous version that a warm start or the evaluation will read."""
    compared = config.evaluate.holdout or (config.sessions and config.sessions.has_test)
    models = [name for name, model in config.models.items() if model.inputs().warm_share or compared]
    return tuple(f"{model}/{folder}/" for model in models for folder in ("embeddings", "state"))


def run_of(plan: Plan, earlier: list[VersionManifest]) -> Run:
    """The run that carries out `plan`. What was begun under format 1 goes on under it, so no checkpoint is lost."""
    old = _current_edition(Plan(**dict(plan) | {"format_version": 1}))
    if old.published_version():
        return old
    # Input that never changes would otherwise keep its old reading for ever.
    is_left_over = any(old.validate.folder.name in manifest.stages for manifest in earlier)
    if old.validate.is_complete() and (not is_left_over or (old.folder / "plan.json").exists()):
        return old
    return _current_edition(plan)


def _current_edition(plan: Plan) -> Run:
    """The plan's next edition, if the version with its content will no longer do."""
    versions = Versions(home_of(plan.config))
    reserved = versions.reservations(plan.date)
    by_key, taken = {key: version for version, key in reserved.items()}, len(reserved)
    editions = [Run.of(plan.model_copy(update={"edition": edition})) for edition in range(taken + 1)]
    for edition in reversed(range(taken)):
        if version := by_key.get(editions[edition].version_key):
            return editions[edition + _needs_replacing(versions, version)]
    return editions[0]


def _needs_replacing(versions: Versions, version: str) -> bool:
    history, date = versions.history(), order_of(version)[0]
    if version in history.expired or version in history.struck_off:
        return True
    if version in history.rolled_back:  # on purpose, so the same content must not come back by itself
        return False
    if later := [each for each in history.good() if order_of(each)[0] == date and order_of(each) > order_of(version)]:
        log.info("version %s has other input or settings, so this run makes a new version", later[-1])
        return True
    if version in history.published and (damage := versions.damage(version)):
        log.warning("version %s is damaged, so this run makes a new version: %s", version, damage[0])
        return True
    return False


def can_warm_start(config: Config, name: str, previous: VersionManifest) -> bool:
    model, before = config.models[name], previous.models.get(name)
    shape, wanted = model.table_shape(sorted(config.learnt_edges)), bool(model.inputs().warm_share)
    fits = before is not None and before.table_shape == shape
    if wanted and not fits:
        why = f"its tables are {before.table_shape}, not {shape}" if before else "it has no such model"
        log.warning('model "%s" starts cold, and not from version %s: %s', name, previous.version, why)
    return wanted and fits


def usual_rows(relation: str, earlier: list[VersionManifest]) -> list[int]:
    """The median day, and the last day if it was let through by hand, since that may be the new normal."""
    days = [manifest for manifest in earlier if relation in manifest.day_rows]
    if not days:
        return []
    ordinary = [manifest for manifest in days if not manifest.volume_accepted] or days
    median = statistics.median_high(manifest.day_rows[relation] for manifest in ordinary)
    overridden = [manifest.day_rows[relation] for manifest in days if manifest.volume_accepted]
    return [median, *overridden[-1:]]
