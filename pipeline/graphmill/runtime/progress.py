"""How far the running stage has come. Stages report, and whoever shows it listens."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from graphmill.runtime.usage import format_seconds, repeating

Listener = Callable[[float, str], None]

LINE_SECONDS = 20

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


@contextmanager
def part(start: float, stop: float, passes: int = 1) -> Iterator[None]:
    """What the block reports lies between these fractions. Each of its `passes` reports from 0 again."""
    outer, done, last = _listeners[-1:], 0, 0.0

    def scaled(fraction: float, note: str) -> None:
        nonlocal done, last
        done, last = min(done + (fraction < last), passes - 1), fraction
        for listener in outer:
            listener(start + (stop - start) * (done + fraction) / passes, note)

    with listening(scaled):
        yield
    report(stop)


class Tracker:
    """A listener whose fraction only rises."""

    def __init__(self) -> None:
        self.fraction, self._note, self._started = 0.0, "", time.monotonic()

    def __call__(self, fraction: float, note: str) -> None:
        self.fraction, self._note = max(self.fraction, min(fraction, 1)), note

    def __str__(self) -> str:
        seconds = time.monotonic() - self._started
        facts = [f"{int(100 * self.fraction)}% after {format_seconds(seconds)}"]
        if 0.01 <= self.fraction < 1:
            rate = self.fraction / max(seconds, 1e-3)
            facts += [f"{6000 * rate:,.1f}% a minute", f"about {format_seconds((1 - self.fraction) / rate)} left"]
        return ", ".join(filter(None, [*facts, self._note]))


@contextmanager
def in_lines(label: str, write: Callable[[str], object]) -> Iterator[None]:
    """For a log: a line at the start and then at intervals, whether or not the block reports."""
    write(f"{label}: started")
    with listening(tracker := Tracker()), repeating(lambda: write(f"{label}: {tracker}"), LINE_SECONDS):
        yield
