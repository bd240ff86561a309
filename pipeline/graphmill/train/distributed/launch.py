"""The train stage: this host's supervisor, or every host's through the config's launch command."""

import logging
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

from graphmill.errors import GraphmillError, InputError
from graphmill.runtime import progress
from graphmill.runtime.processes import child
from graphmill.runtime.task_command import LAUNCHED, last_error, task_command
from graphmill.store.log_files import local_log
from graphmill.store.run import Run
from graphmill.train.distributed.supervisor import supervise
from graphmill.train.run_job import make_job

log = logging.getLogger(__name__)

_STAGE_OF = {"inner": "inner", "gated": "train", "final": "refit"}  # by view

# Once a host has failed, the others get this long to say what they saw.
_GRACE_SECONDS = 10


def train(run: Run, model: str, host: int | None = None) -> None:
    """Train as `host`. Without one, launch all hosts if the config says how, and otherwise be host 0."""
    if host is None and run.config.train.launch:
        _launch(run, model)
        return
    supervise(make_job(run, model), host or 0, run.log_file(f"{_STAGE_OF[run.view]}-{model}-host{host or 0}"))


def _launch(run: Run, model: str) -> None:
    """The hosts restart their own ranks. Here a host that is lost whole is started again, with the others."""
    max_restarts = run.config.train.max_restarts
    for restarts in count():
        if not (failures := _launch_once(run, model)):
            return
        message, statuses = "\n".join(line for _, line in failures), {status for status, _ in failures}
        if InputError.exit_code in statuses:
            raise InputError(message)
        if restarts == max_restarts or statuses == {GraphmillError.exit_code}:  # the hosts have given up
            raise GraphmillError(message)
        log.warning("%s\nRestart %d of %d.", message, restarts + 1, max_restarts)


def _launch_once(run: Run, model: str) -> list[tuple[int, str]]:
    """Return the status and the last words of each host that ended, or nothing if the model is trained."""
    settings = run.config.train
    with ExitStack() as stack:
        hosts: list[tuple[subprocess.Popen[Any], Path]] = []
        for host in range(settings.hosts):
            task = task_command(run.folder.url, _STAGE_OF[run.view], model=model, host=host)
            command = [*settings.launch_command(host), settings.python or sys.executable, *task, LAUNCHED]
            path = stack.enter_context(local_log(run.log_file(f"launch-{model}-host{host}")))
            output = stack.enter_context(path.open("wb"))
            try:
                process = stack.enter_context(child(command, stdin=subprocess.PIPE, stdout=output, stderr=output))
            except OSError as error:
                raise InputError(
                    f'train.launch: cannot run "{command[0]}": {error.strerror}. Fix the command.'
                ) from None
            hosts.append((process, path))
        _wait([process for process, _ in hosts], hosts[0][1])
        if run.train(model).is_complete():
            return []
        return [
            (status, f"host {host} exited with status {status}: {last_error(path.read_text(errors='replace'))}")
            for host, (process, path) in enumerate(hosts)
            if (status := process.returncode) is not None
        ]


def _wait(processes: list[subprocess.Popen[Any]], first_log: Path) -> None:
    """Pass on what host 0 says until all have ended, or one has and the rest have had their grace."""
    deadline = float("inf")
    with first_log.open(errors="replace") as lines:
        while time.monotonic() < deadline:
            statuses = [process.poll() for process in processes]
            for line in lines:
                log.info("host 0: %s", line.rstrip())
            if None not in statuses:
                return
            if any(status is not None for status in statuses):
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            progress.report(0, f"on {len(processes)} hosts")
            time.sleep(0.2)
