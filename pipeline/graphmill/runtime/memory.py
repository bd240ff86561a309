"""Running out of memory, told as an error with a fix."""

import errno
import gc
from collections.abc import Iterator
from contextlib import contextmanager

from graphmill.errors import GraphmillError

ADVICE = (
    "Use a host with more memory, shorten window_days, or drop rare nodes with graph.min_degree. "
    "graphmill check CONFIG says how much each stage needs."
)


def is_out_of_memory(error: BaseException) -> bool:
    """NumPy and Arrow raise a MemoryError, mapping a file an OSError, and torch a RuntimeError."""
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error))
    )


def describe_shortage(what: str, error: BaseException) -> str:
    detail = str(error).partition("\n")[0].rstrip(".")
    return f"{what} ran out of memory{detail and f': {detail}'}.\n{ADVICE}"


@contextmanager
def explaining_memory(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise GraphmillError(describe_shortage(what, error)) from None
        raise


@contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # what is new joins the oldest generation, without being searched on its way
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
