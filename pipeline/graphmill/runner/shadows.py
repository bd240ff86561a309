"""The failures of shadow models, and the decision on which of them a version has.

A shadow's steps come after the export of the regular models, and its last step exports it. So no shard depends on a
shadow, and publishing alone decides.
"""

from graphmill.errors import GraphmillError
from graphmill.evaluate.gate import override_of
from graphmill.runner.stages import STAGES, Step, is_trial, models_in_order, steps_of
from graphmill.runtime.memory import is_out_of_memory
from graphmill.store.records import find_damage
from graphmill.store.run import Run
from graphmill.store.shadows import FailedShadows, Failure


def trial_steps(run: Run, model: str) -> list[Step]:
    return [step for step in steps_of(run) if step.model == model and is_trial(run.config, step)]


def first_unfinished(run: Run, model: str) -> Step | None:
    for step in trial_steps(run, model):
        later = STAGES[step.stage].only_for or step.stage
        if not (step.stage_in(run).is_complete() or step._replace(stage=later).stage_in(run).is_complete()):
            return step
    return None


def explain(run: Run, step: Step, error: Exception, has_begun: bool) -> Failure:
    """A stage's failed checks are the reason, where it has any. Its check's own words are those of a stopped run."""
    detail = str(error) if isinstance(error, GraphmillError) else f"{type(error).__name__}: {error}"
    if not has_begun:
        return Failure(stage=step.stage, reason="its settings do not fit the data or the devices", detail=detail)
    checks = getattr(step.stage_in(run).find_output(), "checks", [])
    if failed := [each for each in checks if each.passed is False and not override_of(run, str(step.model), each)]:
        missed = "; ".join(f"{each.measure} is {each.observed:g}, and the rule is: {each.rule}" for each in failed)
        return Failure(stage=step.stage, reason=f"it did not pass its gate ({missed})")
    outcome = "ran out of memory" if is_out_of_memory(error) else "failed"
    return Failure(stage=step.stage, reason=f"its {step.stage} step {outcome}", detail=detail)


def record_failure(run: Run, model: str, failure: Failure) -> None:
    detail = failure.detail.encode(errors="replace").decode()  # it can quote a file name that is not valid Unicode
    run.failure_file(model).write(failure.model_copy(update={"detail": detail}).to_bytes())


def record_crash(run: Run, model: str, cause: str) -> None:
    """For a process that has ended badly, unless it could say why itself."""
    if not find_failure(run, model) and (step := first_unfinished(run, model)):
        record_failure(run, model, _unfinished(step, cause))


def clear_failure(run: Run, step: Step) -> None:
    """The step has succeeded, perhaps at its second try."""
    file = run.failure_file(str(step.model))
    if (failure := Failure.find_intact(file)) and failure.stage == step.stage:
        file.delete()


def find_failure(run: Run, model: str) -> Failure | None:
    """The model's own, or that of a model which it builds on."""
    for base in _bases(run, model):
        if find_failure(run, base):
            return _builds_on(base)
    return Failure.find_intact(run.failure_file(model))


def failure_before(run: Run, step: Step) -> Failure | None:
    """What makes the step pointless. The step that has failed may itself be tried again."""
    model, order = str(step.model), list(STAGES)
    if decided := run.failed_shadows().get(model):
        return decided
    failure = find_failure(run, model)
    return failure if failure and failure.stage not in order[order.index(step.stage) :] else None


def decide_on_shadows(run: Run, version: str) -> None:
    """Settle which shadows the version goes without, and take what they have exported out of its folder."""
    if not (shadows := [model for model in models_in_order(run.config) if run.config.models[model].shadow]):
        return
    failures: dict[str, Failure] = {}
    for model in shadows:
        inherited = (_builds_on(base) for base in _bases(run, model) if base in failures)
        if failure := next(inherited, None) or find_failure(run, model) or _verify(run, model, version):
            failures[model] = failure
    run.failed_shadows_file.create(FailedShadows(failures=failures).to_bytes())
    decided, folder = run.failed_shadows(), run.versions.folder(version)
    for model in failures.keys() - decided.keys():
        raise GraphmillError(
            f'An earlier attempt put shadow model "{model}" into version {version}, and now {failures[model].reason}.\n'
            "Nothing was published. Run the date again."
        )
    for model in decided:
        (folder / model).delete()
        (folder / f"configs/{model}.yaml").delete()


def _verify(run: Run, model: str, version: str) -> Failure | None:
    """Go by the stages and the files. A task can be killed without a word, or marked a success."""
    if step := first_unfinished(run, model):
        return _unfinished(step)
    stage, step = run.shadow_export(model), Step("shadow_export", model)
    if stage.is_stale(run.final.tables_fingerprint(model)):
        return _unfinished(step)
    if damage := find_damage(run.versions.folder(version), stage.output.files):
        stage.discard()
        return Failure(stage=step.stage, reason="its exported files are damaged", detail=damage[0])
    return None


def _bases(run: Run, model: str) -> list[str]:
    """The models whose failure is this one's too. A regular model can fail only as a member, in its inner training."""
    models = run.config.models
    inputs = models[model].inputs()
    return [name for name in inputs.models if models[name].shadow or name in inputs.members]


def _builds_on(base: str) -> Failure:
    return Failure(stage="", reason=f'it builds on "{base}", which failed')


def _unfinished(step: Step, cause: str = "") -> Failure:
    return Failure(stage=step.stage, reason=f"its {step.stage} step did not finish", detail=cause)
