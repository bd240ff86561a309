"""How far the running stage has come. Stages report, and whoever shows it listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[float, str], None]

_listeners: list[Listener] = []


def report(fraction: float, note: str = "") -> None:
    for listener in _listeners[-1:]:
        listener(fraction, note)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
