"""Watching one attempt's ranks, and working out with the other hosts why it ended."""

import logging
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

from graphmill.config.train import Train
from graphmill.runtime import progress
from graphmill.store.records import Document
from graphmill.train.distributed.heartbeat import Certainty, Fault, RankStatus, death_of, read_faults, read_statuses
from graphmill.train.distributed.rendezvous import POLL_SECONDS, Rendezvous

log = logging.getLogger(__name__)

_REPORT_SECONDS = 10.0
_PROBE_SECONDS = 3.0


class Report(Document):
    """A host's own account of an attempt that failed."""

    fault: Fault | None


class Watchdog:
    def __init__(self, folder: Path, settings: Train, rendezvous: Rendezvous) -> None:
        self._folder, self._settings, self._rendezvous = folder, settings, rendezvous
        self._heard: dict[int, tuple[RankStatus, float]] = {}
        self._num_messages = 0
        self._began = self._asked = time.monotonic()

    def succeeds(self, agent: subprocess.Popen[Any]) -> bool:
        """Return once the agent has ended, a rank has fallen silent, or another host has given up."""
        while True:
            status = agent.poll()
            self._listen()
            if status is not None:
                return status == 0
            if self._silent(1.0) or self.others_gave_up():
                return False
            time.sleep(0.05)

    def others_gave_up(self) -> bool:
        if self._settings.hosts == 1 or time.monotonic() - self._asked < 2 * POLL_SECONDS:
            return False
        self._asked = time.monotonic()
        return bool(self._rendezvous.folder.children())

    def local_fault(self, agent: subprocess.Popen[Any]) -> Fault | None:
        """Call this before the ranks are killed, while the silent can still be told from the others."""
        faults = [*read_faults(self._folder), *self._silent(0.5), *self._cut_off()]
        if status := agent.returncode:  # a lone rank runs in the agent's process
            faults += [death_of(rank, status) for rank, (beat, _) in self._heard.items() if beat.pid == agent.pid]
        return max(faults, key=lambda fault: fault.certainty, default=None)

    def agree_on_fault(self, mine: Fault | None) -> Fault:
        """Return the best explanation that any host has."""
        faults = [mine] if self._settings.hosts == 1 else self._exchange(mine)
        unknown = Fault(certainty=Certainty.LOST_PEER, message="the ranks' parent process ended before they were done")
        return max((fault for fault in faults if fault), key=lambda fault: fault.certainty, default=unknown)

    def _listen(self) -> None:
        beats = read_statuses(self._folder)
        for beat in beats:
            if beat.rank not in self._heard or self._heard[beat.rank][0].count != beat.count:
                self._heard[beat.rank] = beat, time.monotonic()
        for beat in beats[:1]:
            progress.report(beat.fraction, beat.note)
            for message in beat.messages[self._num_messages :]:
                log.warning("%s", message)
            self._num_messages = len(beat.messages)

    def _silent(self, share: float) -> list[Fault]:
        """The ranks that have been frozen or stuck for this share of their timeout."""
        now, settings, faults = time.monotonic(), self._settings, []
        if not self._heard and now - self._began > settings.join_seconds + _REPORT_SECONDS:
            return [Fault(certainty=Certainty.SILENT_HOST, message="no rank started within train.join_seconds")]
        ended = [
            now - heard_at > settings.timeout_seconds + _REPORT_SECONDS
            for beat, heard_at in self._heard.values()
            if beat.ended
        ]
        if ended and all(ended):
            return [Fault(certainty=Certainty.STUCK, message="the ranks' parent process did not end with them")]
        for rank, (beat, heard_at) in self._heard.items():
            limit = share * (settings.timeout_seconds if beat.started else settings.join_seconds)
            if now - heard_at > limit and not beat.ended:
                message = f"rank {rank} is frozen: it has not been heard from for {now - heard_at:.0f} s"
                faults.append(Fault(certainty=Certainty.FAILED, message=message))
            elif beat.idle_seconds > limit and not (beat.waiting or beat.ended):
                message = f"rank {rank} is stuck: no progress for {beat.idle_seconds:.0f} s (train.timeout_seconds)"
                faults.append(Fault(certainty=Certainty.STUCK, message=message))
        return faults

    def _cut_off(self) -> list[Fault]:
        if self._rendezvous.host == 0:
            return []
        try:
            socket.create_connection(self._rendezvous.address, _PROBE_SECONDS).close()
        except ConnectionRefusedError:
            pass  # the link is up, and host 0 has gone
        except OSError:
            ranks = ", ".join(f"rank {rank}" for rank in self._heard) or "torchrun"
            address, port = self._rendezvous.address
            message = f"{ranks} cannot reach {self._rendezvous.name_of(0)} at {address}:{port}: the link is cut"
            return [Fault(certainty=Certainty.CUT_OFF, message=message)]
        return []

    def _exchange(self, mine: Fault | None) -> list[Fault | None]:
        rendezvous, hosts = self._rendezvous, range(self._settings.hosts)
        if mine and mine.certainty != Certainty.FATAL:
            mine = mine.model_copy(update={"message": f"on {rendezvous.name_of(rendezvous.host)}, {mine.message}"})
        (rendezvous.folder / f"{rendezvous.host}.json").write(Report(fault=mine).to_bytes())
        deadline = time.monotonic() + _REPORT_SECONDS
        while True:
            reports = [Report.find(rendezvous.folder / f"{host}.json") for host in hosts]
            if all(reports) or time.monotonic() > deadline:
                break
            time.sleep(POLL_SECONDS)
        gone = (Fault(certainty=Certainty.SILENT_HOST, message=f"{rendezvous.name_of(host)} is gone") for host in hosts)
        return [report.fault if report else fault for report, fault in zip(reports, gone, strict=True)]
