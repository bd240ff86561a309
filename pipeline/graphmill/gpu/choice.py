"""Whether some work gets a GPU. torch is imported only on a host that has NVIDIA's driver, and only for large work."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from graphmill.config.train import Train

if TYPE_CHECKING:
    from graphmill.gpu.device import Gpu

MIN_VALUES = 10**7  # for fewer scores or vector entries, starting CUDA takes longer than the work


def open_gpu(settings: Train) -> "Gpu | None":
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    if not find_spec("torch"):
        return None
    from graphmill.gpu.device import Gpu

    return Gpu.any_of(settings.gpus)


class _Choice:
    def __init__(self, settings: Train) -> None:
        self._settings, self.is_taken = settings, False

    @cached_property
    def gpu(self) -> "Gpu | None":
        self.is_taken = True
        return None if self._settings.device == "cpu" or self._settings.deterministic else open_gpu(self._settings)


_choice = ContextVar[_Choice | None]("choice", default=None)


@contextmanager
def allowing_gpu(settings: Train) -> Iterator[None]:
    """Outside this, as in the reader, all work stays on the CPU."""
    token = _choice.set(choice := _Choice(settings))
    try:
        yield
    finally:
        _choice.reset(token)
        if choice.is_taken and choice.gpu:
            choice.gpu.release()  # a refit may come next, and plans by the free memory


def gpu_for(num_values: int) -> "Gpu | None":
    """The card for work that computes so many values, if the task has one."""
    return choice.gpu if (choice := _choice.get()) and num_values >= MIN_VALUES else None
