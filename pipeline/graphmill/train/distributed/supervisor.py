"""One host's part in training a model: join the rendezvous, run its ranks, and restart them after a fault.

torchrun's own restarts reuse a store that still holds the dead ranks' addresses, and cannot see a frozen rank.
So each attempt here is a new agent, with a new store. This module does not import torch.
"""

import logging
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from graphmill.errors import GraphmillError, InputError, require_extra
from graphmill.runtime.processes import child, python_module
from graphmill.runtime.usage import measure_usage
from graphmill.store.location import Location
from graphmill.store.log_files import local_log
from graphmill.store.outputs import Trained
from graphmill.store.records import fingerprint
from graphmill.store.stage import Stage
from graphmill.train.distributed.heartbeat import Certainty, Fault
from graphmill.train.distributed.network import pin_interface
from graphmill.train.distributed.rendezvous import POLL_SECONDS, AlreadyTrainedError, Rendezvous, join_rendezvous
from graphmill.train.distributed.watchdog import Watchdog
from graphmill.train.job import Job

log = logging.getLogger(__name__)


def supervise(job: Job, host: int, log_file: Location) -> None:
    """Return once the job's stage is complete. Host 0 commits it."""
    require_extra("train", "torch", "numba")
    stage = Stage("train", Location(job.stage_url), Trained)
    with suppress(AlreadyTrainedError), local_log(log_file) as log_path:
        with measure_usage() as usage:
            trained = _attempts(job, host, stage, log_path, log_file)
        if trained:
            stage.commit(trained, usage.seconds, usage.peak_memory)
            for folder in Location(job.checkpoints_url).children():
                if folder.name.startswith(fingerprint(job.identity)):
                    folder.delete()


def _attempts(job: Job, host: int, stage: Stage[Trained], log_path: Path, log_file: Location) -> Trained | None:
    restarts = 0
    while True:
        with join_rendezvous(stage.folder / f"hosts-{job.name}", job.settings, host, stage.is_complete) as rendezvous:
            outcome = _attempt(job, rendezvous, stage, log_path)
        if not isinstance(outcome, Fault):
            return outcome
        if outcome.certainty == Certainty.FATAL:
            raise InputError(outcome.message)
        if stage.is_complete():
            raise AlreadyTrainedError
        if restarts == job.settings.max_restarts:
            raise GraphmillError(
                f'Training "{job.name}" stopped after {restarts} restarts: {outcome.message}.\n'
                f"Running it again goes on from the last checkpoint. The ranks' log: {log_file}"
            )
        restarts += 1
        log.warning("%s. Restart %d of %d.", outcome.message, restarts, job.settings.max_restarts)


def _attempt(job: Job, rendezvous: Rendezvous, stage: Stage[Trained], log_path: Path) -> Trained | Fault | None:
    with tempfile.TemporaryDirectory(prefix="graphmill-") as scratch, log_path.open("ab") as output:
        folder = Path(scratch)
        (folder / "job.json").write_bytes(job.to_bytes())
        sockets = [rendezvous.listener.fileno()] if rendezvous.listener else []
        command = python_module(
            "graphmill.train.distributed.agent", folder, rendezvous.host, *rendezvous.address, *sockets or [-1]
        )
        interface = pin_interface(rendezvous.announcement.interfaces[rendezvous.host])
        # By default OpenMP's threads spin for milliseconds while they wait. On busy cores that slows autograd tenfold.
        environment = {"GOMP_SPINCOUNT": "30000", **os.environ, "OMP_NUM_THREADS": "1", **interface}
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        watchdog = Watchdog(folder, job.settings, rendezvous)
        with child(command, environment, pass_fds=sockets, **streams) as agent:
            succeeded = watchdog.succeeds(agent)
            fault = None if succeeded else watchdog.local_fault(agent)
        if succeeded and rendezvous.host == 0:
            return Trained.model_validate_json((folder / "result.json").read_bytes())
        if succeeded and _committed(job, stage, watchdog):
            return None
        return watchdog.agree_on_fault(fault)


def _committed(job: Job, stage: Stage[Trained], watchdog: Watchdog) -> bool:
    """Stay until host 0 has committed: if it dies first, it needs this host again."""
    deadline = time.monotonic() + job.settings.timeout_seconds
    while not stage.is_complete():
        if watchdog.other_host_failed() or time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True
