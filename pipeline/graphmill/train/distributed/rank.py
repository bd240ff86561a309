"""A rank's entry point. torchrun starts it as `python -m graphmill.train.distributed.rank FOLDER`."""

import os
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Protocol, runtime_checkable

from graphmill.errors import GraphmillError, InputError
from graphmill.runtime.memory import describe_shortage, is_out_of_memory
from graphmill.runtime.processes import die_with_parent
from graphmill.store.outputs import Trained
from graphmill.train.distributed.heartbeat import Certainty, Fault, Heartbeat, LostPeerError, write_record
from graphmill.train.job import Job, read_job

if TYPE_CHECKING:
    from graphmill.train.distributed.group import Group


@runtime_checkable
class RankFitter(Protocol):
    def fit(self, job: Job, group: "Group", folder: Path) -> Trained:
        """Runs on every rank. `job` is of the kind that fits the model's inputs, and `folder` is local to the host."""


def _train(job: Job, folder: Path, heartbeat: Heartbeat) -> None:
    # Imported once the heartbeat beats, so that a rank which fails to import is still named.
    import torch

    from graphmill.train.devices import choose_devices
    from graphmill.train.distributed.group import Group

    device = choose_devices(job.settings)[int(os.environ["LOCAL_RANK"])]
    if device.type == "cuda":
        torch.cuda.set_device(device)
    group = Group(job.settings, device, heartbeat)
    assert isinstance(job.model, RankFitter)
    trained = job.model.fit(job, group, folder)
    group.close()
    if group.rank == 0:
        write_record(folder, "result", trained)


def _as_fault(error: Exception, rank: int) -> Fault:
    if isinstance(error, InputError):
        return Fault(certainty=Certainty.FATAL, message=str(error))
    if isinstance(error, LostPeerError):
        return Fault(certainty=Certainty.LOST_PEER, message=f"rank {rank} {error}")
    if type(error).__name__ == "OutOfMemoryError":
        message = f"rank {rank} ran out of GPU memory. If others use the card, set train.memory_gb"
        return Fault(certainty=Certainty.FAILED, message=message)
    if is_out_of_memory(error):
        return Fault(certainty=Certainty.FAILED, message=describe_shortage(f"rank {rank}", error).rstrip("."))
    text = str(error) if isinstance(error, GraphmillError) else f"{type(error).__name__}: {error}"
    return Fault(certainty=Certainty.FAILED, message=f"rank {rank} failed: {text.splitlines()[0]}")


def main(folder: Path) -> NoReturn:
    die_with_parent()
    rank, status = int(os.environ["RANK"]), 0
    heartbeat = Heartbeat(folder, rank)
    try:
        with heartbeat.running():
            _train(read_job(folder), folder, heartbeat)
    except Exception as error:
        traceback.print_exc()
        write_record(folder, f"fault-{rank:05d}", _as_fault(error, rank))
        status = 1
    # A broken process group can block in its destructor, and a whole one has been closed.
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
