"""Log files that child processes can write to, wherever the workdir is."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphmill.store.location import Location
from graphmill.store.records import MAX_FILE_BYTES

log = logging.getLogger(__name__)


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
