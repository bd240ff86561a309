"""The same tasks on threads of this process, for input that would be done before Java had started."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.runtime import progress
from graphmill.runtime.usage import usable_cores
from graphmill.spark.exchange import Addressed, Exchange, ExchangeStep, deliver, forward, pack
from graphmill.spark.jobs import Batches, Item, Result


class ThreadExchange(Exchange):
    def __init__(self, folder: str) -> None:
        self.local_folder = lambda: folder

    @property
    def num_cores(self) -> int:
        return usable_cores()

    @property
    def conf(self) -> list[tuple[str, str]]:
        return []

    def for_each(self, items: Sequence[Item], work: Callable[[Item], Result], kind: type[Result]) -> list[Result]:
        return self._map(work, items)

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
        return [[batch.filter(pc.field("task") == task) for batch in sent] for task in range(num_tasks)]

    def _each(self, work: Callable[[Item], Iterable[Result]], items: Sequence[Item]) -> list[Result]:
        return [result for results in self._map(lambda item: list(work(item)), items) for result in results]

    def _map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: list[Result] = []
        with ThreadPoolExecutor(self.num_cores) as pool:
            for result in pool.map(work, items):
                results.append(result)
                progress.report(len(results) / len(items), f"tasks {len(results)}/{len(items)}")
        return results
