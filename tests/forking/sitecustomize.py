"""Hands `python -m graphmill...` to the fork server. Python imports this at start-up when its folder is on PYTHONPATH.

This process then stands in for the fork: it passes signals on, and ends as the fork ends. A process whose
PYTHONPATH a test has changed, or that has no FORK_SERVER in its environment, starts as it would for a user.
"""

import os
import sys

PROGRAMS = ("graphmill", "graphmill.task", "graphmill.train.distributed.agent", "graphmill.train.distributed.rank")


def inherited_descriptors():
    """The listing names a descriptor of its own too, which is closed by the time that it is looked for."""
    return [int(name) for name in os.listdir("/dev/fd") if os.path.exists(f"/dev/fd/{name}")]


def stand_in(module, arguments):
    import marshal
    import signal
    import socket

    descriptors = inherited_descriptors()
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ["FORK_SERVER"])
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


words = [word for word in sys.orig_argv[1:3] if word != "-u"] + sys.orig_argv[3:]
is_first = os.environ["PYTHONPATH"].split(os.pathsep)[0] == os.path.dirname(__file__)
if is_first and "FORK_SERVER" in os.environ and words[:1] == ["-m"] and words[1] in PROGRAMS:
    stand_in(words[1], words[2:])
