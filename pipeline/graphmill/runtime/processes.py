"""Child processes that do not outlive whoever started them."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil

_PARENT = "GRAPHMILL_PARENT_PID"
_PR_SET_PDEATHSIG = 1


def python_module(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, arguments)]


def claim_children(environment: Mapping[str, str]) -> dict[str, str]:
    """Return an environment in which `die_with_parent` follows this process."""
    return {**environment, _PARENT: str(os.getpid())}


@contextmanager
def child(
    command: Sequence[str], env: Mapping[str, str] = os.environ, **options: Any
) -> Iterator[subprocess.Popen[Any]]:
    """Start a process. If it still runs when the block ends, it is killed with its descendants."""
    with subprocess.Popen(command, env=claim_children(env), **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_tree(process.pid)


def kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        top = psutil.Process(pid)
        for process in (top, *top.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def die_with_parent() -> None:
    """End this process when the graphmill process that started it ends, even by SIGKILL."""
    if not (parent := int(os.environ.pop(_PARENT, 0))):
        return
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        # Covers other systems, and a parent that ended before the line above.
        while psutil.pid_exists(parent):
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def die_with_stdin() -> None:
    """End this process when its input closes, which is all that ssh tells it of a lost client."""
    os.environ.pop(_PARENT, None)  # the parent may be on another machine

    def watch() -> None:
        while os.read(0, 4096):
            pass
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
