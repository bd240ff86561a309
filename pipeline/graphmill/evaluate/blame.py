"""Whether the day's input is why a model failed its gate. If so, it stays out of later windows."""

from graphmill.config.evaluate import GATE_NAMES
from graphmill.config.sessions import SESSIONS
from graphmill.store.days import Days, Stop, fingerprint_causes
from graphmill.store.manifest import VersionManifest
from graphmill.store.outputs import Check
from graphmill.store.records import fingerprint
from graphmill.store.run import Partition, Plan, Run

_SETTINGS = {"edges", "sessions", "features", "nodes", "window_days", "graph", "seed", "models", "evaluate"}


def blame_day(run: Run, model: str, failed: list[Check]) -> bool:
    """Record a stop for each input whose day is at fault. Returns whether there is any."""
    days, names = _todays_input(run.plan, model), ", ".join(sorted({check.measure for check in failed}))
    at_fault = days.keys() & _inputs_at_fault(run, model, failed)
    for name in at_fault:
        stop = Stop(
            cause="quality",
            reason=f"model {model} failed its gate on it ({names})",
            fingerprint=fingerprint_causes("quality", run.config, name, days[name].files, {}),
            found_on=run.plan.date,
            rows=run.validate.output.counts[name].newest,
            files=[fingerprint(file) for file in days[name].files],
        )
        Days(run.config).record_stop(run.config.key_of(name), run.plan.date, stop)
    return bool(at_fault)


def clear_day(run: Run) -> None:
    """Its version is published, so the day counts again."""
    for name in run.config.inputs:
        Days(run.config).clear_stop(run.config.key_of(name), run.plan.date)


def is_published(run: Run, model: str) -> bool:
    """Whether the model has been published on this date's files before."""
    before = _plan_before(run)
    if not (before and before.date == run.plan.date and model in before.config.models) or run.config.has_queries:
        return False
    return _todays_input(before, model) == _todays_input(run.plan, model)


def _inputs_at_fault(run: Run, model: str, failed: list[Check]) -> list[str]:
    plan, before, gates = run.plan, _plan_before(run), {check.measure for check in failed}
    if plan.config.models[model].shadow or not before or is_published(run, model):
        return []
    if "unlike_day" in gates:
        return [check.subject for check in failed if check.measure == "unlike_day"]
    if _settings(plan) != _settings(before):
        return []
    everything = list(plan.inputs)
    looks_usual = any(each.measure == "unlike_day" and each.passed for each in run.evaluate(model).output.checks)
    if gates & {"lost_signal", "matched_auc"} and not looks_usual:
        return everything
    # The day is only the last suspect. If leaving one out has not helped, leaving out more would empty the window.
    has_tried = any(
        day.left_out and day.date and day.date > before.date for days in plan.inputs.values() for day in days
    )
    uses_tables = plan.config.features or any(each.columns for each in plan.config.models[model].topk.values())
    has_new_tables = uses_tables and _tables(plan) != _tables(before)
    return everything if gates & set(GATE_NAMES) and not (has_tried or has_new_tables) else []


def _todays_input(plan: Plan, model: str) -> dict[str, Partition]:
    config, settings = plan.config, plan.config.models[model]
    names = [SESSIONS] if settings.inputs().data == SESSIONS else config.holdout.learnt_by(settings)
    return {name: each for name in names for each in plan.inputs[name] if each.date == plan.date}


def _plan_before(run: Run) -> Plan | None:
    """Of the version that this run would follow or replace."""
    versions = [each for each in run.versions.history().good() if each[:10] <= str(run.plan.date)]
    manifest = VersionManifest.find_intact(run.versions.folder(versions[-1]) / "manifest.json") if versions else None
    return Plan.find_intact(run.home / f"{manifest.run}/plan.json") if manifest else None


def _settings(plan: Plan) -> object:
    return plan.config.model_dump(include=_SETTINGS), plan.code


def _tables(plan: Plan) -> object:
    return {key: files for key, files in plan.lists.items() if key.startswith(("nodes.", "features."))}
