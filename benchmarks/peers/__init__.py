"""Runs a peer's script in a process of its own. The scripts import nothing of graphmill."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from graphmill.runtime.usage import usable_cores

_HERE = Path(__file__).parent
PEERS_PYTHON = Path(os.environ.get("PEERS_PYTHON", _HERE.parents[1] / ".peers/bin/python"))


def require_peers() -> None:
    if not PEERS_PYTHON.exists():
        sys.exit(f"There is no {PEERS_PYTHON}. Install the peers first: make peers")


def run_peer(peer: str, work: str, **options: Any) -> dict[str, float]:
    """Return what the script's function `work` measured, and the `whole` time of its process."""
    threads = usable_cores()
    python = sys.executable if peer == "mllib" else PEERS_PYTHON
    command = [python, _HERE / f"run_{peer}.py", work, json.dumps({"threads": threads, **options}, default=str)]
    environment = {**os.environ, "RAYON_NUM_THREADS": str(threads), "NUMBA_NUM_THREADS": str(threads)}
    started = time.monotonic()
    said = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    measured = {**json.loads(said.splitlines()[-1]), "whole": time.monotonic() - started}
    print(peer, work, measured, file=sys.stderr)
    return measured
