"""The same tasks on threads of this process, for input that would be done before Java had started."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import pyarrow as pa

from graphmill.spark.exchange import Addressed, Exchange, ExchangeStep, deliver, forward, pack
from graphmill.spark.jobs import Batches, Item, Result
from graphmill.spark.workers import Threads


class ThreadExchange(Threads, Exchange):
    @property
    def conf(self) -> list[tuple[str, str]]:
        return []

    def run(
        self,
        items: Sequence[Item],
        start: Callable[[Item], Addressed],
        steps: Sequence[ExchangeStep],
        num_outputs: int,
        end: Callable[[int, pa.RecordBatch], Result],
        kind: type[Result],
    ) -> list[Result]:
        sent = self._each(lambda item: pack(start(item)), items)
        for step in steps:
            sent = self._each(partial(forward, step), self._shuffle(sent, step.num_tasks))
        return self._each(partial(deliver, end), self._shuffle(sent, num_outputs))

    def _shuffle(self, sent: list[pa.RecordBatch], num_tasks: int) -> list[Batches]:
        received = defaultdict(list)
        for envelope in sent:
            received[envelope["task"][0].as_py()].append(envelope)
        return [received[task] for task in range(num_tasks)]

    def _each(self, work: Callable[[Item], Iterable[Result]], items: Sequence[Item]) -> list[Result]:
        return [result for results in self.for_each(items, lambda item: list(work(item)), list) for result in results]
