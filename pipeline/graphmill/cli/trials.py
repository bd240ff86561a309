"""A shadow's steps run in a child process, so that even a crash, or a kill for lack of memory, spares the run."""

import logging
import os
import signal
import subprocess
import sys
from collections import deque

from graphmill.cli.output import notes
from graphmill.runner.shadows import find_failure, record_crash
from graphmill.runner.stages import Step
from graphmill.runtime.processes import child
from graphmill.runtime.task_command import ERROR_PREFIX, last_error, task_command
from graphmill.store.run import Run

log = logging.getLogger(__name__)


def execute_apart(run: Run, model: str, steps: list[Step]) -> None:
    command = [sys.executable, "-u", *task_command(run.folder.url, ",".join(each.stage for each in steps), model=model)]
    tail, has_failed = deque[str](maxlen=100), False
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with child(command, os.environ, text=True, errors="replace", **streams) as process:
        for line in process.stdout or ():
            tail.append(line)
            has_failed |= line.startswith(ERROR_PREFIX)  # which is no error of the command
            if not has_failed:
                notes.print(line.rstrip())
        status = process.wait()
    if status > 0:
        record_crash(run, model, f"Its process exited with status {status}. {last_error(''.join(tail))}".strip())
    elif status < 0:
        hint = ", as when the host runs out of memory" if status == -signal.SIGKILL else ""
        record_crash(run, model, f"Its process was killed by signal {-status}{hint}.")
    if status and (failure := find_failure(run, model)):
        log.warning("%s", failure.describe(model, run.config.models[model].shadow))
