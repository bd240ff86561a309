"""A process that imports the heavy libraries once, and forks each graphmill or Airflow that a test starts.

A new Python spends up to ten seconds importing Great Expectations, torch and Numba, for work that takes one. A fork
gets the arguments, environment, folder and open files of the process that asked for it, and dies with that process.
But it is not that process's child. Tests of who kills whom, or of what is imported, take the fixture `no_forks`.
"""

import atexit
import fcntl
import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

FOLDER = Path(__file__).parent
MAX_DESCRIPTORS = 64


@contextmanager
def fork_server(program, environment):
    """Yields the variables that lead a process to the server. It imports nothing until the first one asks."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        command = [sys.executable, "-u", "-m", "forking.server", program, str(listener.fileno())]
        options = {"stdin": subprocess.PIPE, "pass_fds": [listener.fileno()], "start_new_session": True}
        with subprocess.Popen(command, cwd=FOLDER.parent, env=environment, **options):
            listener.close()  # so that a request fails, and does not wait, if the server has died
            path = os.pathsep.join(filter(None, [str(FOLDER), environment.get("PYTHONPATH")]))
            yield {f"{program.upper()}_FORKS": f"{folder}/socket", "PYTHONPATH": path}


def serve(program, listener):
    """Return when the tests close this process's input."""
    if sys.stdin in select.select([sys.stdin, listener], [], [])[0]:
        return
    before = set(os.environ)
    importlib.import_module(f"forking.preload_{program}")
    set_by_imports = {name: value for name, value in os.environ.items() if name not in before}
    gc.freeze()
    signal.signal(signal.SIGCHLD, reap)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as client:
            if os.fork() == 0:
                try:
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    listener.close()
                    attend(client, set_by_imports)
                finally:
                    os._exit(1)  # it never returns into this loop, and a fault here is never a program's success


def reap(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def attend(client, set_by_imports):
    """Fork the program, pass it the client's signals, and tell the client how it has ended."""
    _, received, _, _ = socket.recv_fds(client, 1, MAX_DESCRIPTORS)
    module, arguments, environment, folder, descriptors = marshal.load(client.makefile("rb", buffering=0))
    if (program := os.fork()) == 0:
        os.close(client.detach())
        os.setsid()
        move_descriptors(received, descriptors)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment | set_by_imports)
        os._exit(run_as_main(module, arguments))
    for descriptor in received:
        os.close(descriptor)
    threading.Thread(target=pass_signals, args=(client, program), daemon=True).start()
    client.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(program, 0)[1]))


def pass_signals(client, program):
    with suppress(OSError):
        while number := client.recv(1):
            os.kill(program, number[0])
    with suppress(ProcessLookupError):
        os.killpg(program, signal.SIGKILL)


def move_descriptors(sources, targets):
    """By way of higher numbers, since one's target can be another's source."""
    copies = [fcntl.fcntl(source, fcntl.F_DUPFD, max(*sources, *targets) + 1) for source in sources]
    for source in sources:
        os.close(source)
    for copy, target in zip(copies, targets, strict=True):
        os.dup2(copy, target)
        os.close(copy)


def run_as_main(module, arguments):
    """Do as `python -m` does, except for taking the modules apart at the end. Returns the exit status."""
    sys.argv[1:], sys.path[0], tempfile.tempdir = arguments, os.getcwd(), None
    signal.signal(signal.SIGINT, signal.default_int_handler)
    status = 0
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        status = stop.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        traceback.print_exc()
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    return status


if __name__ == "__main__":
    serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
    os._exit(0)
