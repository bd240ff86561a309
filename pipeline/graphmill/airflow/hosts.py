"""The task of one training host. Airflow starts tasks one by one, and has no way to start all of a model's or none."""

import datetime as dt
from typing import Any, NoReturn

from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowRescheduleException

from graphmill.airflow.operators import Steps
from graphmill.store.run import Run

_NOT_STARTED = ["null", "scheduled", "queued", "up_for_reschedule"]
_PAUSE = dt.timedelta(seconds=10)


class Host(Steps):
    def execute(self, context: Any) -> None:
        try:
            super().execute(context)
        except AirflowException as error:
            if "did not join within" in str(error):
                if self._count_in_run(context, ["failed"]):
                    raise AirflowFailException(f"{error}\nIts task has failed. Clear all of {self.task_id}.") from None
                if self._count_in_run(context, _NOT_STARTED):
                    self._wait_or_refuse(context)
            raise

    def _count_in_run(self, context: Any, states: list[str]) -> int:
        return int(
            context["ti"].get_ti_count(self.dag_id, None, [self.task_id], run_ids=[context["run_id"]], states=states)
        )

    def _wait_or_refuse(self, context: Any) -> NoReturn:
        """A task cannot ask how large its pool is. But if this many hosts have trained before, it is only busy."""
        instance, now, train = context["ti"], dt.datetime.now(dt.UTC), Run.open(self.run).config.train
        has_had_room = instance.get_ti_count(
            self.dag_id, map_index=train.hosts - 1, task_ids=[self.task_id], states=["success"]
        )
        waited = now - (instance.get_first_reschedule_date(context) or now)
        if has_had_room and waited < (self.execution_timeout or dt.timedelta.max):
            self.log.info("Airflow has no free slots for the other hosts. This one frees its slot, and comes back.")
            raise AirflowRescheduleException(now + _PAUSE)  # type: ignore[no-untyped-call]
        raise AirflowFailException(
            f"train.hosts is {train.hosts}, but Airflow did not run that many {self.task_id} tasks at the same time.\n"
            f'The pool "{self.pool}", the workers of the queue "{self.queue}" and core.parallelism each need '
            f"{train.hosts} free slots. Add slots, lower train.hosts, or set train.launch, which needs one."
        ) from None
