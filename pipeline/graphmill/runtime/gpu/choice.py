"""Whether some work gets a GPU. torch is imported only on a host that has NVIDIA's driver, and only for large work."""

import ctypes
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from graphmill.config.train import Train

if TYPE_CHECKING:
    from graphmill.runtime.gpu.device import Gpu

log = logging.getLogger(__name__)

MIN_VALUES = 10**7  # for fewer scores or vector entries, starting CUDA takes longer than the work
_COMPUTE_MODE = 20  # CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, which is 0 where processes may share the card


def shared_cards() -> list[int]:
    """A process holds a card until it ends, so using an exclusive one here would lock out the ranks of a refit."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, mode = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.pointer(count)):
        return []
    asked = range(count.value)
    return [
        card for card in asked if not (driver.cuDeviceGetAttribute(ctypes.pointer(mode), _COMPUTE_MODE, card) or mode)
    ]


def open_gpu(settings: Train) -> "Gpu | None":
    cards = [card for card in shared_cards() if card in (settings.gpus or [card])]
    if not (cards and find_spec("torch")):
        return None
    from graphmill.runtime.gpu.device import Gpu

    return Gpu.any_of(cards)


class Choice:
    def __init__(self, settings: Train) -> None:
        self._settings, self.was_used = settings, False

    @cached_property
    def gpu(self) -> "Gpu | None":
        return None if self._settings.device == "cpu" or self._settings.deterministic else open_gpu(self._settings)


_choice = ContextVar[Choice | None]("choice", default=None)


@contextmanager
def allowing_gpu(settings: Train) -> Iterator[Choice]:
    """Outside this, as in the reader, all work stays on the CPU."""
    token = _choice.set(choice := Choice(settings))
    try:
        yield choice
    finally:
        _choice.reset(token)
        if choice.was_used and choice.gpu:
            choice.gpu.release()  # a refit may come next, and plans by the free memory


def with_gpu_if_able(settings: Train, work: Callable[[], None]) -> None:
    """`work` must be safe to do again. Others may fill the card meanwhile, or torch may have no kernels for it."""
    with allowing_gpu(settings) as choice:
        try:
            work()
            return
        except RuntimeError as error:  # as all of torch's are
            if not choice.was_used:
                raise
            log.warning("the GPU failed, so the step starts again on the CPU: %s", str(error).partition("\n")[0])
    work()


def gpu_for(num_values: int, num_bytes: int = 0) -> "Gpu | None":
    """The card for work that computes so many values and holds so many bytes, if the task has one with room."""
    choice = _choice.get()
    if not (choice and num_values >= MIN_VALUES and choice.gpu and choice.gpu.has_room(num_bytes)):
        return None
    choice.was_used = True
    return choice.gpu


def device_used() -> str:
    return "cuda" if (choice := _choice.get()) and choice.was_used else "cpu"
