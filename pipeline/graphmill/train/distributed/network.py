"""Which address each host trains on. It is worked out from the hosts' own interfaces, with no probing."""

import os
import socket
from ipaddress import IPv4Interface

import psutil

from graphmill.errors import InputError
from graphmill.store.records import Record

_OVERRIDE = "GLOO_SOCKET_IFNAME"


class Interface(Record):
    name: str
    address: IPv4Interface


class HostNetwork(Record):
    hostname: str
    interfaces: list[Interface]  # those that are up


def describe_network() -> HostNetwork:
    # A link can take a moment to show its carrier, so one that is merely switched on still counts, after the rest.
    links = {name: stats.isup for name, stats in psutil.net_if_stats().items() if "up" in stats.flags.split(",")}
    wanted = os.environ.get(_OVERRIDE, "").split(",")[0]
    interfaces = [
        Interface(name=name, address=IPv4Interface(f"{entry.address}/{entry.netmask or 32}"))
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET and name in links and wanted in ("", name)
    ]
    if not interfaces:
        raise InputError(f'{_OVERRIDE} is "{wanted}", which is no interface with an IPv4 address. Fix or unset it.')
    interfaces.sort(key=lambda each: not links[each.name])
    return HostNetwork(hostname=socket.gethostname(), interfaces=interfaces)


def choose_interfaces(networks: list[HostNetwork]) -> list[Interface]:
    """Return an interface for each host: loopback on one machine, else a subnet that they share, else the first."""
    machines = list({network.model_dump_json(): network for network in networks}.values())
    if len(machines) == 1:
        return [max(networks[0].interfaces, key=lambda each: each.address.is_loopback)] * len(networks)

    def own(network: HostNetwork) -> list[Interface]:
        # An address that two machines both have, such as Docker's bridge, leads to neither.
        others = {each.address.ip for other in machines if other != network for each in other.interfaces}
        return [each for each in network.interfaces if not each.address.is_loopback and each.address.ip not in others]

    choices = [own(network) for network in networks]
    for host, options in enumerate(choices):
        if not options:
            raise InputError(f"host {host} ({networks[host].hostname}) has no IPv4 address that the others can use.")
    for first in choices[0]:
        shared = [[each for each in options if each.address.ip in first.address.network] for options in choices]
        if all(shared):
            return [options[0] for options in shared]
    return [options[0] for options in choices]


def pin_interface(interface: Interface) -> dict[str, str]:
    """The environment that keeps gloo and NCCL on the interface, unless the user has chosen for them."""
    return {name: os.environ.get(name) or interface.name for name in (_OVERRIDE, "NCCL_SOCKET_IFNAME")}
