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
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import psutil
from local_airflow import AIRFLOW, HOME, environment, generate_data, log_file, migrate, short

HOST = "127.0.0.1"
# The DAG defers no task, so it needs no triggerer.
COMPONENTS = {"api-server": [], "dag-processor": [], "scheduler": ["--skip-serve-logs"]}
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


@contextmanager
def components(port: int) -> Iterator[Processes]:
    env = environment() | {
        "AIRFLOW__API__HOST": HOST,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://{HOST}:{port}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(PASSWORDS),
    }
    processes: Processes = {}
    try:
        for name, options in COMPONENTS.items():
            with log_file(name).open("wb") as log:
                # In its own session Ctrl-C does not reach it, so its children can still be found by `stop`.
                processes[name] = subprocess.Popen(
                    [*AIRFLOW, name, *options], env=env, stdout=log, stderr=log, start_new_session=True
                )
        yield processes
    finally:
        stop(processes)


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


def is_ready(port: int) -> bool:
    try:
        with closing(HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/api/v2/monitor/health")
            health = json.load(connection.getresponse())
    except (OSError, ValueError):
        return False
    return all(health[name]["status"] == "healthy" for name in ("scheduler", "dag_processor"))


def require_running(processes: Processes) -> None:
    for name, process in processes.items():
        if process.poll() is not None:
            sys.exit(f"error: Airflow's {name} has stopped. See {short(log_file(name))}")


def serve(port: int) -> None:
    require_free(port)
    generate_data("--after=7")  # so that the schedule finds data while this keeps running
    print("Starting Airflow.", flush=True)
    migrate()
    password = admin_password()
    with components(port) as processes:
        while not is_ready(port):
            require_running(processes)
            time.sleep(1)
        print(f"\n  http://{HOST}:{port}/dags/shop\n  user: admin\n  password: {password}\n")
        print(f"Logs are in {short(HOME)}/logs/. Ctrl-C stops Airflow.", flush=True)
        while True:
            require_running(processes)
            time.sleep(1)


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
