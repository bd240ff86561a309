"""What the processes on a host tell their supervisor, through files in a local folder.

Files rather than sockets, because they can still be read after their writer has died or frozen.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path

from pydantic import BaseModel

from graphmill.errors import GraphmillError
from graphmill.runtime.usage import repeating

HEARTBEAT_SECONDS = 0.25


class LostPeerError(GraphmillError):
    """Another rank did not answer. The cause is with that rank, or on the way to it."""


class Certainty(IntEnum):
    """How well a fault explains why the group stopped. One rank's fault makes all the others fail too."""

    LOST_PEER = 0
    SILENT_HOST = 1
    STUCK = 2
    CUT_OFF = 3
    FAILED = 4
    FATAL = 5  # a restart cannot help


class Fault(BaseModel):
    certainty: Certainty
    message: str


def exit_fault(rank: int, status: int) -> Fault:
    """The fault of a rank that exited without reporting one."""
    if status >= 0:
        return Fault(certainty=Certainty.FAILED, message=f"rank {rank} exited with status {status}")
    hint = ", as when the host runs out of memory" if status == -signal.SIGKILL else ""
    return Fault(certainty=Certainty.FAILED, message=f"rank {rank} was killed by {signal.Signals(-status).name}{hint}")


class RankStatus(BaseModel):
    rank: int
    pid: int
    count: int = 0
    started: bool = False  # until then, imports and compilers may hold the process for long
    ended: bool = False
    waiting: bool = False  # for other ranks
    idle_seconds: float = 0.0
    fraction: float = 0.0
    note: str = "starting"
    messages: list[str] = []


def write_record(folder: Path, name: str, record: BaseModel) -> None:
    temporary = folder / f".{name}"
    temporary.write_text(record.model_dump_json())
    os.replace(temporary, folder / f"{name}.json")


def read_statuses(folder: Path) -> list[RankStatus]:
    return [RankStatus.model_validate_json(path.read_bytes()) for path in sorted(folder.glob("heartbeat-*.json"))]


def read_faults(folder: Path) -> list[Fault]:
    return [Fault.model_validate_json(path.read_bytes()) for path in sorted(folder.glob("fault-*.json"))]


class Heartbeat:
    """A thread writes the rank's status at intervals, and the training loop records its progress in it."""

    def __init__(self, folder: Path, rank: int) -> None:
        self._folder, self._status, self._last_step = folder, RankStatus(rank=rank, pid=os.getpid()), time.monotonic()
        self._sending = threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        self._send()
        try:
            with repeating(self._send, HEARTBEAT_SECONDS):
                yield
        finally:
            self._status.ended = True
            self._send()

    def start(self) -> None:
        self.step()
        self._status.started = True
        self._send()  # or a rank that froze before its next heartbeat would get the long wait of one that is starting

    def step(self) -> None:
        self._last_step = time.monotonic()

    def set_progress(self, fraction: float, note: str) -> None:
        self.step()
        self._status.fraction, self._status.note = fraction, note

    def log(self, message: str) -> None:
        """Put a line in the user's log. Every rank knows the same, so only rank 0 writes."""
        if self._status.rank == 0:
            self._status.messages.append(message)

    @contextmanager
    def waiting(self, is_progress: bool = True) -> Iterator[None]:
        self._status.waiting = True
        yield
        if is_progress:
            self.step()
        self._status.waiting = False

    def _send(self) -> None:
        with self._sending, suppress(OSError):  # a disk that is full for a moment must not end the heartbeat
            self._status.count += 1
            self._status.idle_seconds = time.monotonic() - self._last_step
            write_record(self._folder, f"heartbeat-{self._status.rank:05d}", self._status)
