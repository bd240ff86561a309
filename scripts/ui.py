"""`make ui`: Airflow's components for the example, until Ctrl-C.

`airflow standalone` would do, but it serves task logs on every interface.
"""

import argparse
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import psutil
from local_airflow import (
    AIRFLOW,
    HOME,
    HOST,
    api_settings,
    environment,
    generate_data,
    is_healthy,
    log_file,
    migrate,
    short,
)

PASSWORDS = HOME / "passwords.json"

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_SECONDS = 8

Processes = dict[str, subprocess.Popen[bytes]]


def admin_password() -> str:
    if not PASSWORDS.exists():
        PASSWORDS.touch(mode=0o600)
        PASSWORDS.write_text(json.dumps({"admin": secrets.token_hex(8)}))
    return str(json.loads(PASSWORDS.read_text())["admin"])


def require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        sys.exit(f"error: port {port}: {os.strerror(error.errno or 0)}. Choose another: make ui PORT=8090")


def start(port: int, name: str, *options: str) -> subprocess.Popen[bytes]:
    env = environment() | api_settings(port) | {"AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(PASSWORDS)}
    with log_file(name).open("wb") as log:
        # In its own session Ctrl-C does not reach it, so `stop` can still find its children.
        return subprocess.Popen([*AIRFLOW, name, *options], env=env, stdout=log, stderr=log, start_new_session=True)


def stop(processes: Processes) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    family = psutil.Process().children(recursive=True)
    for process in processes.values():
        process.terminate()
    psutil.wait_procs(family, timeout=_GRACE_SECONDS)
    # A running task may have started more in the meantime.
    family += psutil.Process().children(recursive=True)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    psutil.wait_procs(family, timeout=_GRACE_SECONDS)


def watch(processes: Processes, until: Callable[[], bool]) -> None:
    while not until():
        for name, process in processes.items():
            if process.poll() is not None:
                sys.exit(f"error: Airflow's {name} has stopped. See {short(log_file(name))}")
        time.sleep(1)


def serve(port: int) -> None:
    require_free(port)
    generate_data("--after=7")  # so that the schedule finds data while this keeps running
    print("Starting Airflow.", flush=True)
    migrate()
    password = admin_password()
    processes: Processes = {}
    try:
        # The DAG defers no task, so there is no triggerer.
        for name in ("api-server", "dag-processor"):
            processes[name] = start(port, name)
        # The scheduler starts the latest run at once, and a task fails if the API server does not answer.
        watch(processes, until=lambda: is_healthy(port, "dag_processor"))
        processes["scheduler"] = start(port, "scheduler", "--skip-serve-logs")
        watch(processes, until=lambda: is_healthy(port, "scheduler"))
        print(f"\n  http://{HOST}:{port}/dags/shop\n  http://{HOST}:{port}/graphmill/shop/")
        print(f"  user: admin\n  password: {password}\n")
        print(f"Logs are in {short(HOME)}/logs/. Ctrl-C stops Airflow.", flush=True)
        watch(processes, until=lambda: False)
    finally:
        stop(processes)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, default=8080)
    port = parser.parse_args().port
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        serve(port)
    except KeyboardInterrupt:
        print("\nAirflow has stopped.")


if __name__ == "__main__":
    main()
