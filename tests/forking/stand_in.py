"""Hands this `python -m MODULE` to a fork server, and stands in for the fork: it passes signals on, and ends alike."""

import os
import sys

SERVERS = {
    "airflow": "AIRFLOW_FORKS",
    "graphmill": "GRAPHMILL_FORKS",
    "graphmill.task": "GRAPHMILL_FORKS",
    "graphmill.train.distributed.agent": "GRAPHMILL_FORKS",
    "graphmill.train.distributed.rank": "GRAPHMILL_FORKS",
}


def inherited_descriptors():
    """The listing names a descriptor of its own too, which is closed by the time that it is looked for."""
    return [int(name) for name in os.listdir("/dev/fd") if os.path.exists(f"/dev/fd/{name}")]


def stand_in(module, arguments):
    import marshal
    import signal
    import socket

    descriptors = inherited_descriptors()
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ[SERVERS[module]])
        socket.send_fds(server, [b"."], descriptors)
        server.sendall(marshal.dumps((module, arguments, dict(os.environ), os.getcwd(), descriptors)))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: server.sendall(bytes([number])))
        status = int(server.makefile().readline())
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)


def hand_over():
    """Return only if no server forks this program."""
    words = [word for word in sys.orig_argv[1:3] if word != "-u"] + sys.orig_argv[3:]
    if words[:1] == ["-m"] and SERVERS.get(words[1], "") in os.environ:
        stand_in(words[1], words[2:])
