"""Whether the day's input is why a model failed its gate. If so, it stays out of later windows."""

from graphmill.config.sessions import SESSIONS
from graphmill.store.days import Days, Stop, fingerprint_causes
from graphmill.store.manifest import VersionManifest
from graphmill.store.run import Partition, Plan, Run

_OF_THE_SIGNAL = {"lost_signal", "matched_auc"}  # which a catalogue cannot explain


def blame_day(run: Run, model: str, failed: set[str]) -> bool:
    """Record the stop if the day is at fault. `failed` has the measures."""
    days, before = _todays_input(run.plan, model), _plan_before(run)
    if run.config.models[model].shadow or not (days and before and _is_at_fault(run.plan, before, model, failed)):
        return False
    for name, day in days.items():
        stop = Stop(
            cause="quality",
            reason=f"model {model} failed its gate on it ({', '.join(sorted(failed))})",
            fingerprint=fingerprint_causes("quality", run.config, name, day.files, {}),
            found_on=run.plan.date,
            rows=run.validate.output.counts[name].newest,
        )
        Days(run.config).record_stop(run.config.key_of(name), run.plan.date, stop)
    return True


def clear_day(run: Run) -> None:
    """Its version is published, so the day counts again."""
    for name in run.config.inputs:
        Days(run.config).clear_stop(run.config.key_of(name), run.plan.date)


def _todays_input(plan: Plan, model: str) -> dict[str, Partition]:
    config, settings = plan.config, plan.config.models[model]
    names = [SESSIONS] if settings.inputs().data == SESSIONS else config.holdout.learnt_by(settings)
    return {name: each for name in names for each in plan.inputs[name] if each.date == plan.date}


def _plan_before(run: Run) -> Plan | None:
    """Of the version that this run would follow or replace."""
    versions = [each for each in run.versions.history().good() if each[:10] <= str(run.plan.date)]
    manifest = VersionManifest.find_intact(run.versions.folder(versions[-1]) / "manifest.json") if versions else None
    return Plan.find_intact(run.home / f"{manifest.run}/plan.json") if manifest else None


def _is_at_fault(plan: Plan, before: Plan, model: str, failed: set[str]) -> bool:
    """It is if its rows are unlike those of other days, or if no other change could explain the failure."""
    today, is_same = _todays_input(plan, model), model in before.config.models
    if is_same and before.date == plan.date and _todays_input(before, model) == today and not plan.config.has_queries:
        return False  # these files have been published
    if "unlike_day" in failed:
        return True
    if not is_same or _settings(plan, model) != _settings(before, model):
        return False
    uses_tables = plan.config.features or any(each.columns for each in plan.config.models[model].topk.values())
    return bool(failed & _OF_THE_SIGNAL) or not uses_tables or _tables(plan) == _tables(before)


def _settings(plan: Plan, model: str) -> object:
    shared = plan.config.model_dump(include={"edges", "sessions", "features", "window_days", "graph", "evaluate"})
    return shared, plan.config.models[model].model_dump()


def _tables(plan: Plan) -> object:
    return {key: files for key, files in plan.lists.items() if key.startswith(("nodes.", "features."))}
