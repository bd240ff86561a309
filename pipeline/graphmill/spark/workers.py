"""Jobs whose tasks take and give arrays, on Spark's executors or on threads. Importing this needs no Spark.

A task is a function that Spark can pickle, so it must not refer to a whole log or model. Arrays that all tasks need
are given by name, and travel as files, as the results do.
"""

import operator
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial, reduce
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypeVar

from graphmill.config.sharding import count_sums
from graphmill.runtime import progress
from graphmill.runtime.usage import one_blas_thread, usable_cores
from graphmill.spark.outputs import Output, Outputs
from graphmill.store.location import Location
from graphmill.store.scratch import HeldArrays, SavedArrays

Item = TypeVar("Item")
Result = TypeVar("Result")
Add = Callable[[Any, Any], Any]
Work = Callable[..., Mapping[str, Any]]


class Executors(Protocol):
    local_folder: Callable[[], str]

    @property
    def num_cores(self) -> int: ...

    def for_each(self, items: Sequence[Item], work: Callable[[Item], Result], kind: type[Result]) -> list[Result]: ...


class Threads:
    """Those of this process, in place of executors."""

    def __init__(self, folder: str = "") -> None:
        self.local_folder: Callable[[], str] = lambda: folder

    @property
    def num_cores(self) -> int:
        return usable_cores()

    def for_each(self, items: Sequence[Item], work: Callable[[Item], Result], kind: type[Result]) -> list[Result]:
        if len(items) == 1:
            return [work(items[0])]
        results: list[Result] = []
        with one_blas_thread(), ThreadPoolExecutor(self.num_cores) as pool:
            for result in pool.map(work, items):
                results.append(result)
                progress.report(len(results) / len(items), f"tasks {len(results)}/{len(items)}")
        return results


class Workers:
    """Without a `scratch` folder, the results stay in memory."""

    def __init__(self, executors: Executors | None = None, scratch: Location | None = None) -> None:
        self.executors, self._scratch = executors or Threads(), scratch

    def map(self, items: Sequence[Item], work: Work, /, **shared: Any) -> Outputs:
        """`work` is called with an item and the shared arrays, and gives arrays by name."""
        job = uuid.uuid4().hex[:12]
        folder = self._scratch / job if self._scratch else None
        task = partial(_run_task, work, folder, _save(folder, shared))
        with progress.listening(lambda *_: None):  # a fit is many jobs, and tells its own progress
            parts = self.executors.for_each(items, task, SavedArrays)  # type: ignore[arg-type]
        outputs = Outputs(job, parts, self.executors.local_folder)
        if folder:
            weakref.finalize(outputs, folder.delete)
        return outputs

    def total(
        self, items: Sequence[Item], work: Callable[..., Any], add: Add = operator.iadd, size: int = 0, /, **shared: Any
    ) -> Any:
        """The sum of the arrays that `work` gives for the items, which it may change. `size` is that of a large one.

        Each task adds up its own share of the items first.
        """
        count = count_sums(min(len(items), self.executors.num_cores), size)
        sums = self.map([items[first::count] for first in range(count)], partial(_add_up, work, add), **shared)
        first, *others = sums.parts
        return reduce(add, (each.get("sum") for each in others), first.get("sum").copy())  # which outlives the files


@contextmanager
def on_threads() -> Iterator[Workers]:
    with TemporaryDirectory(prefix="graphmill-") as folder:
        yield Workers(Threads(folder), Location(folder))


@contextmanager
def on_executors(executors: Executors, scratch: Location) -> Iterator[Workers]:
    """All executors must reach `scratch`."""
    try:
        yield Workers(executors, scratch)
    finally:
        scratch.delete()


def _save(folder: Location | None, arrays: Mapping[str, Any]) -> Output:
    """In a folder of its own, so that a retry never writes to another attempt's file."""
    return SavedArrays.write(folder / uuid.uuid4().hex[:12], arrays) if folder else HeldArrays(arrays)


def _run_task(work: Work, folder: Location | None, shared: Output, item: Any) -> Output:
    return _save(folder, work(item, **shared.all()))


def _add_up(work: Callable[..., Any], add: Add, items: Sequence[Any], /, **shared: Any) -> dict[str, Any]:
    return {"sum": reduce(add, (work(item, **shared) for item in items))}
