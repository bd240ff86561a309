"""A throwaway Postgres and Redis on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from scripts.local_airflow import HOST, free_port


def _programs() -> Path:
    # Debian keeps the server's programs off PATH.
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        sys.exit("error: Postgres's initdb is not on PATH. Install postgresql, with apt-get or from conda-forge.")
    return Path(found).resolve().parent


@contextmanager
def postgres(log: Path) -> Iterator[str]:
    """Yield the part of the database's URL that follows the scheme."""
    password = secrets.token_hex(16)
    setup = ["initdb", "--username=airflow", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8"]
    with _postgres(log, [*setup, "--no-locale"], password) as address:
        yield address


@contextmanager
def standby(log: Path, primary: str) -> Iterator[str]:
    """A hot standby that streams from `primary`, which is what `postgres` yields."""
    setup = ["pg_basebackup", f"--dbname=postgresql://{primary}", "--write-recovery-conf", "--checkpoint=fast"]
    with _postgres(log, setup, urlsplit(f"//{primary}").password or "") as address:
        yield address


@contextmanager
def _postgres(log: Path, setup: list[str], password: str) -> Iterator[str]:
    programs, port = _programs(), free_port()
    with tempfile.TemporaryDirectory() as folder, log.open("wb") as output:
        Path(folder, "password").write_text(password)
        options: dict[str, Any] = {"cwd": folder, "stdout": output, "stderr": output}
        if os.geteuid() == 0:  # Postgres does not run as root
            options["user"] = "nobody"
            for path in (folder, f"{folder}/password"):
                shutil.chown(path, "nobody")
        if subprocess.run([programs / setup[0], *setup[1:], "--pgdata=data", "--no-sync"], **options).returncode:
            sys.exit(f"error: Postgres could not make its database. See {log}")
        address = ["-h", HOST, "-p", str(port)]
        with subprocess.Popen([programs / "postgres", "-D", "data", "-k", "", *address], **options) as server:
            try:
                while subprocess.run([programs / "pg_isready", "--quiet", "--username=airflow", *address]).returncode:
                    if server.poll() is not None:
                        sys.exit(f"error: Postgres has stopped. See {log}")
                    time.sleep(0.5)
                yield f"airflow:{password}@{HOST}:{port}/postgres"
            finally:
                server.send_signal(signal.SIGINT)


@contextmanager
def redis(log: Path) -> Iterator[str]:
    """Yield the part of the server's URL that follows the scheme."""
    port, password = free_port(), secrets.token_hex(16)
    command = ["redis-server", "--bind", HOST, "--port", str(port), "--save", "", "--requirepass", password]
    with log.open("wb") as output, subprocess.Popen(command, cwd=log.parent, stdout=output) as server:
        try:
            while b"Ready to accept" not in log.read_bytes():
                if server.poll() is not None:
                    sys.exit(f"error: Redis has stopped. See {log}")
                time.sleep(0.1)
            yield f":{password}@{HOST}:{port}/0"
        finally:
            server.terminate()
