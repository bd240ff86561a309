"""One host's ranks: `python -m graphmill.train.distributed.agent FOLDER HOST ADDRESS PORT SOCKET`.

Left alone, torchrun listens on every interface, at a port that somebody has to choose. Here its store takes over
a socket that the supervisor has already bound and announced.
"""

import os
import signal
import sys
from pathlib import Path

from graphmill.config.train import Train
from graphmill.errors import InputError
from graphmill.runtime.memory import collector_paused
from graphmill.runtime.processes import claim_children, die_with_parent
from graphmill.train.distributed import rank
from graphmill.train.distributed.heartbeat import Certainty, Fault, exit_fault, write_record
from graphmill.train.job import read_job


def main(folder: Path, host: int, address: str, port: int, socket: int) -> int:
    die_with_parent()
    with collector_paused():
        from graphmill.train.devices import choose_devices

    settings = read_job(folder).settings
    try:
        num_ranks = len(choose_devices(settings))
    except InputError as error:
        write_record(folder, "fault-agent", Fault(certainty=Certainty.FATAL, message=str(error)))
        return 1
    if settings.hosts * num_ranks > 1:
        return _torchrun(folder, settings, num_ranks, host, address, port, socket)
    # A single rank needs no rendezvous, and a process of its own would spend seconds importing torch again.
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", LOCAL_WORLD_SIZE="1")
    return rank.main(folder)


def _torchrun(folder: Path, settings: Train, num_ranks: int, host: int, address: str, port: int, socket: int) -> int:
    from torch.distributed import TCPStore, run  # type: ignore[attr-defined]
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    if host == 0:
        # torchrun's own store is multi-tenant too, so it shares this one's server.
        _server = TCPStore(
            address, port, is_master=True, wait_for_workers=False, multi_tenant=True, master_listen_fd=socket
        )
    os.environ.update(claim_children({}))
    options = {
        "nnodes": settings.hosts,
        "node-rank": host,
        "nproc-per-node": num_ranks,
        "master-addr": address,
        "master-port": port,
        "rdzv-conf": f"timeout={int(settings.join_seconds) + 1}",
        "log-dir": folder / "torchrun",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    try:
        run.run(run.parse_args([*flags, "-m", "graphmill.train.distributed.rank", str(folder)]))
    except ChildFailedError as error:
        # torchrun ends the other ranks with SIGTERM once one has failed.
        own = {number: each.exitcode for number, each in error.failures.items() if each.exitcode != -signal.SIGTERM}
        for number, status in (own or {error.get_first_failure()[0]: -signal.SIGTERM}).items():
            if not (folder / f"fault-{number:05d}.json").exists():
                write_record(folder, f"fault-{number:05d}", exit_fault(number, status))
        return 1
    return 0


if __name__ == "__main__":
    folder, host, address, port, socket = sys.argv[1:]
    # Unloading torch takes most of a second, and nothing is left to flush.
    os._exit(main(Path(folder), int(host), address, int(port), int(socket)))
