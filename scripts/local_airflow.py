"""The Airflow that `make demo` and `make ui` share: SQLite under .airflow, with the example's DAG."""

import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".airflow"
EXAMPLE = ROOT / "examples/shop"
AIRFLOW = [sys.executable, "-m", "airflow"]
HOST = "127.0.0.1"


def environment() -> dict[str, str]:
    # Settings meant for another Airflow, its database above all, must not reach this one.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    return inherited | {
        "AIRFLOW_HOME": str(HOME),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__PARALLELISM": "4",
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
        "AIRFLOW__METRICS__OTEL_ON": "False",
        "AIRFLOW__METRICS__STATSD_ON": "False",
        "AIRFLOW__TRACES__OTEL_ON": "False",
        "GRAPHMILL_CONFIGS": str(EXAMPLE),
        "PYTHONUNBUFFERED": "1",
    }


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def api_settings(port: int) -> dict[str, str]:
    return {
        "AIRFLOW__API__HOST": HOST,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://{HOST}:{port}/execution/",
    }


def is_healthy(port: int, *parts: str) -> bool:
    try:
        with closing(HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/api/v2/monitor/health")
            health = json.load(connection.getresponse())
    except (OSError, ValueError):
        return False
    return all(health[part]["status"] == "healthy" for part in parts)


def log_file(name: str) -> Path:
    (HOME / "logs").mkdir(parents=True, exist_ok=True)
    return HOME / f"logs/{name}.log"


def short(path: Path | str) -> str:
    return os.path.relpath(path)


def generate_data(*options: str) -> None:
    subprocess.run([sys.executable, EXAMPLE / "shop_data.py", *options], check=True)


def migrate() -> None:
    log = log_file("migrate")
    with log.open("wb") as output:
        done = subprocess.run([*AIRFLOW, "db", "migrate"], env=environment(), stdout=output, stderr=output)
    if done.returncode:
        sys.exit(f"error: Airflow could not set up its database. See {short(log)}, or run: make clean")
