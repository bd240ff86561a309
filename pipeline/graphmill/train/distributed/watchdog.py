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
from graphmill.train.distributed.heartbeat import Certainty, Fault, RankStatus, exit_fault, read_faults, read_statuses
from graphmill.train.distributed.rendezvous import POLL_SECONDS, Rendezvous

log = logging.getLogger(__name__)

_REPORT_SECONDS = 10.0
_PROBE_SECONDS = 3.0


class Report(Document):
    """Why an attempt failed, as one host saw it."""

    fault: Fault | None


class Watchdog:
    def __init__(self, folder: Path, settings: Train, rendezvous: Rendezvous) -> None:
        self._folder, self._settings, self._rendezvous = folder, settings, rendezvous
        self._last_seen: dict[int, tuple[RankStatus, float]] = {}
        self._num_messages = 0
        self._started = self._last_checked = time.monotonic()

    def succeeds(self, agent: subprocess.Popen[Any]) -> bool:
        """Return once the agent has ended, a rank is unresponsive, or another host has failed."""
        while True:
            status = agent.poll()
            self._read_heartbeats()
            if status is not None:
                return status == 0
            if self._unresponsive(1.0) or self.other_host_failed():
                return False
            time.sleep(0.05)

    def other_host_failed(self) -> bool:
        if self._settings.hosts == 1 or time.monotonic() - self._last_checked < 2 * POLL_SECONDS:
            return False
        self._last_checked = time.monotonic()
        return bool(self._rendezvous.folder.children())

    def local_fault(self, agent: subprocess.Popen[Any]) -> Fault | None:
        """Call this before the ranks are killed, while unresponsive ones can still be told from the others."""
        faults = [*read_faults(self._folder), *self._unresponsive(0.5), *self._unreachable()]
        if code := agent.returncode:  # a lone rank runs in the agent's process
            faults += [
                exit_fault(rank, code) for rank, (status, _) in self._last_seen.items() if status.pid == agent.pid
            ]
        return max(faults, key=lambda fault: fault.certainty, default=None)

    def agree_on_fault(self, mine: Fault | None) -> Fault:
        """Return the best explanation that any host has."""
        faults = [mine] if self._settings.hosts == 1 else self._exchange(mine)
        unknown = Fault(certainty=Certainty.LOST_PEER, message="the ranks' parent process ended before they were done")
        return max((fault for fault in faults if fault), key=lambda fault: fault.certainty, default=unknown)

    def _read_heartbeats(self) -> None:
        statuses = read_statuses(self._folder)
        for status in statuses:
            if status.rank not in self._last_seen or self._last_seen[status.rank][0].count != status.count:
                self._last_seen[status.rank] = status, time.monotonic()
        for status in statuses[:1]:
            progress.report(status.fraction, status.note)
            for message in status.messages[self._num_messages :]:
                log.warning("%s", message)
            self._num_messages = len(status.messages)

    def _unresponsive(self, share: float) -> list[Fault]:
        """The ranks that have been frozen or stuck for this share of their timeout."""
        now, settings, faults = time.monotonic(), self._settings, []
        if not self._last_seen and now - self._started > settings.join_seconds + _REPORT_SECONDS:
            return [Fault(certainty=Certainty.SILENT_HOST, message="no rank started within train.join_seconds")]
        ended = [
            now - seen_at > settings.timeout_seconds + _REPORT_SECONDS
            for status, seen_at in self._last_seen.values()
            if status.ended
        ]
        if ended and all(ended):
            return [Fault(certainty=Certainty.STUCK, message="the ranks' parent process did not end with them")]
        for rank, (status, seen_at) in self._last_seen.items():
            limit = share * (settings.timeout_seconds if status.started else settings.join_seconds)
            if now - seen_at > limit and not status.ended:
                message = f"rank {rank} is frozen: it has not been heard from for {now - seen_at:.0f} s"
                faults.append(Fault(certainty=Certainty.FAILED, message=message))
            elif status.idle_seconds > limit and not (status.waiting or status.ended):
                message = f"rank {rank} is stuck: no progress for {status.idle_seconds:.0f} s (train.timeout_seconds)"
                faults.append(Fault(certainty=Certainty.STUCK, message=message))
        return faults

    def _unreachable(self) -> list[Fault]:
        if self._rendezvous.host == 0:
            return []
        try:
            socket.create_connection(self._rendezvous.address, _PROBE_SECONDS).close()
        except ConnectionRefusedError:
            pass  # the link is up, and host 0 has gone
        except OSError:
            ranks = ", ".join(f"rank {rank}" for rank in self._last_seen) or "torchrun"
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
