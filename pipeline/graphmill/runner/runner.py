"""Carrying out a run's steps. The command and Airflow both go through here."""

import logging
import time
from pkgutil import resolve_name
from typing import Any, Self

from graphmill.config.sharding import needs_spark
from graphmill.errors import GraphmillError, InputError, require_extra
from graphmill.runner.readings import end_reading
from graphmill.runner.retention import renew_lease
from graphmill.runner.shadows import clear_failure, explain, failure_before, record_failure, trial_steps
from graphmill.runner.stages import STAGES, Step, is_trial, place_of, steps_of
from graphmill.runtime import progress
from graphmill.runtime.gpu.choice import with_gpu_if_able
from graphmill.spark.session import LazySpark
from graphmill.store.run import Run
from graphmill.store.shadows import Failure

log = logging.getLogger(__name__)

_LEASE_RENEWAL_SECONDS = 60  # a lease lasts for days, and a run can have a thousand steps


class Runner:
    """Carries out steps. The Spark stages share one session, which ends before training needs the memory."""

    def __init__(
        self, run: Run, host: int | None = None, spark: LazySpark | None = None, launched: bool = False
    ) -> None:
        self.run, self._host, self._owns_spark, self._launched = run, host, spark is None, launched
        self._reports = not (host or launched)  # of a run's runners, one says why it stopped
        self._spark = spark or LazySpark(run.config.spark, run.log_file("spark"), run.plan.input_bytes)
        self._lease_due = time.monotonic()
        self.failures: dict[str, tuple[Failure, Exception | None]] = {}  # of the trial steps, by model

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_spark()
        if self._reports:
            end_reading(self.run.plan)

    def execute(self, step: Step) -> bool:
        """Do the step's work unless it is done. Returns whether there was any. A trial step's failure is only noted."""
        stage, published = STAGES[step.stage], self.run.published_version() is not None
        try:
            if not stage.folder:
                self._call(stage.work, step)  # publishing runs even again, to finish what a crash has left undone
                return not published
            if published:
                return False
            self._keep_lease()
            if is_trial(self.run.config, step) and not self._launched:  # whose failure is its launcher's to note
                return self._try(step)
            return self._complete(step)
        except Exception as error:
            pointer = "" if published else self._report_stop(str(error) or repr(error))
            if isinstance(error, GraphmillError):
                raise (InputError if isinstance(error, InputError) else GraphmillError)(f"{error}{pointer}") from None
            raise

    def _complete(self, step: Step) -> bool:
        needed = not self._is_complete(step)
        if needed:
            with_gpu_if_able(self.run.config.train, lambda: self._work(step))
        if needed and step.stage == "dataset":  # the later stages have their names now
            renew_lease(self.run)
        if check := STAGES[step.stage].check:
            self._call(check, step)
        return needed

    def _try(self, step: Step) -> bool:
        """Ctrl-C and SIGTERM are no Exception, so they still stop the run."""
        model = str(step.model)
        if failure := failure_before(self.run, step):
            self.failures.setdefault(model, (failure, None))
        if model in self.failures:
            return False
        has_begun = False
        try:
            if self._reports and step == trial_steps(self.run, model)[0]:
                self._call("runner.preflight.counts:check_trial", step)
            has_begun = True
            needed = self._complete(step)
        except Exception as error:
            if not isinstance(error, GraphmillError):
                log.warning("the step %s failed", step, exc_info=True)
            failure = explain(self.run, step, error, has_begun)
            self.failures[model] = failure, error
            if self._reports:
                record_failure(self.run, model, failure)
            return True
        if self._reports:
            clear_failure(self.run, step)
        return needed

    def _keep_lease(self) -> None:
        if (now := time.monotonic()) >= self._lease_due:
            renew_lease(self.run)
            self._lease_due = now + _LEASE_RENEWAL_SECONDS

    def _call(self, function: str, step: Step, *more: object) -> Any:
        return resolve_name(f"graphmill.{function}")(step.view_of(self.run), *step.arguments, *more)

    def _is_complete(self, step: Step) -> bool:
        if (later := STAGES[step.stage].only_for) and self._is_complete(step._replace(stage=later)):
            return True
        stored = step.stage_in(self.run)
        if STAGES[step.stage].from_training and stored.is_stale(step.view_of(self.run).tables_fingerprint(step.model)):
            stored.discard()
        return stored.is_complete()

    def _work(self, step: Step) -> None:
        stage, stored, parent = STAGES[step.stage], step.stage_in(self.run), self.run.plan.parent
        if parent and stage.reads_parent and not self.run.versions.has_manifest(parent):
            raise InputError(
                f"This run builds on version {parent}, which has been removed since the run was planned.\n"
                "Start the run again, in Airflow from plan: it will build on the last good version."
            )
        if (place := place_of(self.run.config, stage, step.model)) == "workers":
            work = "train.local:fit_locally" if stage.runs_in == "hosts" else stage.work
            stored.produce(lambda attempt: self._call_with_workers(work, step, attempt))
            return
        if place == "spark":
            require_extra("spark", "pyspark", "great_expectations", "numba")
            with self._spark.explaining_failures():
                stored.produce(lambda attempt: self._call(stage.work, step, self._spark, attempt))
            return
        self._end_spark()
        if place == "hosts":
            self._wait_for_host_0(step)
            if not (self._host and self._is_complete(step)):  # which it could not tell without host 0's dataset
                self._call(stage.work, step, self._host)
        else:
            tables = step.view_of(self.run).tables_fingerprint(step.model) if stage.from_training else ""
            stored.produce(lambda attempt: self._call(stage.work, step, attempt), tables)

    def _call_with_workers(self, work: str, step: Step, attempt: str) -> Any:
        from graphmill.dataset.view import Dataset
        from graphmill.spark.workers import on_executors, on_threads

        if not needs_spark(self.run.config, Dataset.of(step.view_of(self.run)).num_events):
            if STAGES[step.stage].runs_in == "hosts":
                self._end_spark()
            with on_threads() as workers:
                return self._call(work, step, workers, attempt)
        require_extra("spark", "pyspark", "numba")
        scratch = step.stage_in(self.run).folder / f"{attempt}/scratch"
        with self._spark.explaining_failures(), on_executors(self._spark.executors, scratch) as workers:
            return self._call(work, step, workers, attempt)

    def _wait_for_host_0(self, step: Step) -> None:
        """Only host 0 prepares what the model needs."""
        stage, seconds = STAGES[step.stage], self.run.config.train.join_seconds
        needs = {"dataset", *stage.needs}
        deadline = time.monotonic() + seconds
        for each in steps_of(self.run) if self._host else ():
            while each.stage in needs and each.model in (None, step.model) and not self._is_complete(each):
                if is_trial(self.run.config, step) and (failure := failure_before(self.run, step)):
                    raise GraphmillError(f"On host 0, {failure.reason}.")
                if time.monotonic() > deadline:
                    raise GraphmillError(
                        f"host 0 did not finish the {each.stage} stage within {seconds:g} s (train.join_seconds): "
                        f"no {each.stage_in(self.run).manifest_file}\n"
                        "Check that it runs, with the same config, data date, input files and workdir as this host."
                    )
                progress.report(0, f"waiting for host 0 to finish the {each.stage} stage")
                time.sleep(1)
            if each == Step("evaluate", step.model) and each.stage in needs:
                self._call(str(STAGES[each.stage].check), each)

    def _report_stop(self, error: str) -> str:
        """Write the report of a stopped run, and return the line that points to it."""
        from graphmill.runner.reporting import render_report

        try:
            if not self._reports or self.run.published_version():  # publishing can fail after the switch
                return ""
            self.run.report_file.write(render_report(self.run, error=error).encode())
        except (GraphmillError, OSError) as failure:
            log.warning("the report could not be written: %s", failure)
            return ""
        return f"\nReport: {self.run.report_file}"

    def _end_spark(self) -> None:
        if self._owns_spark:
            self._spark.close()
