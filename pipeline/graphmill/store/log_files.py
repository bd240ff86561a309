"""Log files that child processes can write to, wherever the workdir is."""

import logging
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphmill.store.location import Location
from graphmill.store.records import MAX_FILE_BYTES

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 5


@contextmanager
def local_log(location: Location) -> Iterator[Path]:
    """Yield a local path. Where `location` is remote, the file is uploaded when the block ends."""
    if path := location.local_path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        yield path
        return
    with tempfile.NamedTemporaryFile(prefix="graphmill-", suffix=".log") as file:
        try:
            yield Path(file.name)
        finally:
            try:
                location.write(Location(file.name).read(-MAX_FILE_BYTES))
            except OSError as error:  # it must not hide why the block failed, or fail work that is done
                log.warning("a log could not be stored: %s", error)


@contextmanager
def filtered_pipe(path: Path, clean: Callable[[str], str]) -> Iterator[int]:
    """Yield a descriptor whose lines are cleaned on their way to the file, which therefore never holds them as written.

    The end of the block waits a moment for the processes that have inherited the descriptor to close it.
    """
    source, sink = os.pipe()

    def copy() -> None:
        with open(source, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                # Even if the disk is full, the pipe must be emptied, or its writers would wait for ever.
                with suppress(OSError), path.open("a", encoding="utf-8") as file:
                    file.write(clean(line))

    copier = threading.Thread(target=copy, daemon=True)
    copier.start()
    try:
        yield sink
    finally:
        os.close(sink)
        copier.join(_DRAIN_SECONDS)
