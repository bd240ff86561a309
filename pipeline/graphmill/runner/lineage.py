"""What a new run takes from the versions that are already published."""

import datetime as dt
import logging

from graphmill.config.schema import Config
from graphmill.store.history import order_of
from graphmill.store.manifest import VersionManifest
from graphmill.store.run import Plan, Run, home_of
from graphmill.store.versions import Versions

log = logging.getLogger(__name__)


def previous_version(config: Config, date: dt.date) -> VersionManifest | None:
    """The last good and undamaged version of an earlier date, so that a backfill learns nothing from the future."""
    versions = Versions(home_of(config))
    usable = (versions.usable(each, _read_of_previous(config)) for each in reversed(versions.history().good(date)))
    return next(filter(None, usable), None)


def _read_of_previous(config: Config) -> tuple[str, ...]:
    """The folders of the previous version that a warm start or the evaluation will read."""
    compared = config.holdout.exists
    models = [name for name, model in config.models.items() if model.inputs().warm_share or compared]
    return tuple(f"{model}/{folder}/" for model in models for folder in ("embeddings", "state"))


def run_of(plan: Plan) -> Run:
    """The run that carries out `plan`: its next edition, if the version with its content will no longer do."""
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
