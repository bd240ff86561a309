"""Running a step in a child process, on behalf of an Airflow task."""

import logging
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk.exceptions import AirflowException, AirflowFailException

from graphmill.errors import InputError
from graphmill.runtime import memory
from graphmill.runtime.processes import child
from graphmill.runtime.task_command import last_error, task_command
from graphmill.runtime.terminal import printable_lines

log = logging.getLogger("airflow.task")


@contextmanager
def no_retry_on_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = printable_lines(str(error))
        log.error("%s", message)  # Airflow itself shows it only under a traceback
        raise AirflowFailException(message) from None


def run_step(run_url: str, stage: str, **options: object) -> None:
    run_python(task_command(run_url, stage, **options), stage)


def run_python(arguments: list[str], name: str) -> None:
    """Copy the process's output into the task's log, and fail as it fails."""
    command = [sys.executable, "-u", *arguments]
    tail: deque[str] = deque(maxlen=100)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with child(command, os.environ, text=True, errors="replace", **streams) as process:
        for line in process.stdout or ():
            log.info("%s", line.rstrip())
            tail.append(line)
        status = process.wait()
    if status == InputError.exit_code:
        raise AirflowFailException(last_error("".join(tail)))
    if status == -signal.SIGKILL:
        raise AirflowException(f"{name} was killed by SIGKILL, as when the host runs out of memory.\n{memory.ADVICE}")
    if status:
        raise AirflowException(last_error("".join(tail)) if status > 0 else f"{name} was killed by signal {-status}")
