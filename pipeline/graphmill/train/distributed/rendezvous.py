"""How the hosts find each other: through files in the workdir, which also proves that they all see it.

Host 0 writes an invitation, the others reply, and host 0 announces where torchrun's rendezvous is. Each file holds a
fresh token, so what earlier attempts left behind is never mistaken for a live host, and no clocks are compared.
"""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from graphmill.config.train import Train
from graphmill.errors import GraphmillError
from graphmill.runtime import progress
from graphmill.store.location import Location
from graphmill.store.records import Document
from graphmill.store.stage import new_attempt
from graphmill.train.distributed.network import HostNetwork, Interface, choose_interfaces, describe_network

POLL_SECONDS = 0.5


class HostInfo(Document):
    call: str  # the token of host 0's invitation
    token: str
    network: HostNetwork


class Announcement(Document):
    hosts: list[HostInfo]
    interfaces: list[Interface]
    port: int


@dataclass(frozen=True)
class Rendezvous:
    host: int
    announcement: Announcement
    folder: Location  # where the hosts report how this attempt ended
    listener: socket.socket | None  # on host 0

    @property
    def address(self) -> tuple[str, int]:
        return str(self.announcement.interfaces[0].address.ip), self.announcement.port

    def name_of(self, host: int) -> str:
        return f"host {host} ({self.announcement.hosts[host].network.hostname})"


class AlreadyTrainedError(Exception):
    """Another attempt finished the model while this host waited."""


@contextmanager
def join_rendezvous(folder: Location, settings: Train, host: int, is_done: Callable[[], bool]) -> Iterator[Rendezvous]:
    token = new_attempt()
    me = HostInfo(call=token, token=token, network=describe_network())
    waiting = _until_deadline(folder, settings, host, is_done)
    if host > 0:
        announcement = _reply(folder, me, host, waiting)
        yield Rendezvous(host, announcement, folder / announcement.hosts[0].token, None)
        return
    hosts = _invite(folder, me, settings.hosts, waiting) if settings.hosts > 1 else [me]
    interfaces = choose_interfaces([each.network for each in hosts])
    with socket.create_server((str(interfaces[0].address.ip), 0), backlog=1024) as listener:
        announcement = Announcement(hosts=hosts, interfaces=interfaces, port=listener.getsockname()[1])
        if settings.hosts > 1:
            (folder / "announcement.json").write(announcement.to_bytes())
        yield Rendezvous(host, announcement, folder / token, listener)


def _invite(folder: Location, me: HostInfo, num_hosts: int, waiting: Iterator[None]) -> list[HostInfo]:
    (folder / "host-0.json").write(me.to_bytes())
    while len(joined := _joined(folder, num_hosts)) < num_hosts or joined[0] != me:
        next(waiting)
    return list(joined.values())


def _reply(folder: Location, me: HostInfo, host: int, waiting: Iterator[None]) -> Announcement:
    while True:
        if (call := HostInfo.find(folder / "host-0.json")) and call.call != me.call:
            me = me.model_copy(update={"call": call.call})
            (folder / f"host-{host}.json").write(me.to_bytes())
        announcement = Announcement.find(folder / "announcement.json")
        if announcement and me in announcement.hosts:
            return announcement
        next(waiting)


def _joined(folder: Location, num_hosts: int) -> dict[int, HostInfo]:
    """The hosts that have replied to host 0's latest invitation, if it is still open."""
    found = {host: each for host in range(num_hosts) if (each := HostInfo.find(folder / f"host-{host}.json"))}
    announcement = Announcement.find(folder / "announcement.json")
    if 0 not in found or (announcement and announcement.hosts[0] == found[0]):
        return {}
    return {host: each for host, each in found.items() if each.call == found[0].call}


def _until_deadline(folder: Location, settings: Train, host: int, is_done: Callable[[], bool]) -> Iterator[None]:
    deadline = time.monotonic() + settings.join_seconds
    while time.monotonic() < deadline:
        if is_done():
            raise AlreadyTrainedError
        progress.report(0, "waiting for the other hosts")
        time.sleep(POLL_SECONDS)
        yield
    joined = _joined(folder, settings.hosts)
    # Blame host 0 if there is no open invitation, or if all have replied and only its announcement is missing.
    missing = [other for other in range(settings.hosts) if joined and other not in joined and other != host] or [0]
    raise GraphmillError(
        f"{', '.join(f'host {other}' for other in missing)} of {settings.hosts} did not join within "
        f"{settings.join_seconds:g} s (train.join_seconds).\n"
        f"Check that every host was started, and that each sees the same workdir: {folder}"
    )
