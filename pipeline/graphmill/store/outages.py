"""The memory of an outage that has been waited out in vain, shared by a run's processes on one host.

Without it, a Spark task, its second attempt, a restarted trainer and each step of cleaning up would all wait again.
"""

import hashlib
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path

# Child processes inherit it, and so find their parent's files. A new run does not.
_RUN_VARIABLE = "_GRAPHMILL_OUTAGES"
_REMEMBERED_SECONDS = 90


class Outage:
    def __init__(self, url: str) -> None:
        folder = os.environ.get("TMPDIR") or "/tmp"  # `gettempdir` fails on a host where nothing can be written
        prefix = os.environ.setdefault(_RUN_VARIABLE, f"{folder}/graphmill-outage-{uuid.uuid4().hex}")
        server = "/".join(url.split("/")[:3])
        self._file = Path(f"{prefix}-{hashlib.sha256(server.encode()).hexdigest()[:16]}")

    def is_known(self) -> bool:
        with suppress(OSError):
            return time.time() - self._file.stat().st_mtime < _REMEMBERED_SECONDS
        return False

    def record(self) -> None:
        with suppress(OSError):
            self._file.touch()

    def clear(self) -> None:
        with suppress(OSError):
            self._file.unlink()
