"""Calls to remote storage, retried while the error looks transient."""

import hashlib
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, wait_random_exponential

from graphmill.config.variables import conceal, has_variables
from graphmill.errors import GraphmillError, InputError
from graphmill.store.faults import masked_cause, permission_cause, transient_cause

log = logging.getLogger(__name__)

Result = TypeVar("Result")

RETRY_VARIABLE = "GRAPHMILL_STORAGE_SECONDS"
_RETRY_SECONDS = 120
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0
_PLAIN_ERRORS = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, NotADirectoryError)
# Child processes inherit it, and so find their parent's files. A new run does not.
_RUN_VARIABLE = "_GRAPHMILL_OUTAGES"
_REMEMBERED_SECONDS = 90


class StorageError(GraphmillError, OSError):
    """The storage failed, and not the file: running again may fix it."""


class OutageError(StorageError):
    """The storage kept failing until the retries ran out."""


def retrying(url: str, action: Callable[[], Result], reaches_server: bool = True) -> Result:
    """Call `action`, which must be safe to repeat. Raises only OSError and InputError, free of secrets.

    If it can succeed without the server, pass `reaches_server=False`: then its success does not end an outage.
    """
    outage, deadline = Outage(url), None

    def is_over(state: RetryCallState) -> bool:
        """The time runs from the first failure, since the driver's own retries or a long upload come before it."""
        nonlocal deadline
        if deadline is None:
            deadline = time.monotonic() + _retry_seconds()
        return time.monotonic() >= deadline or outage.is_known()

    def warn(state: RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome and (error := state.outcome.exception()):
            log.warning("%s: %s. Trying again for up to %g s", url, _describe(url, error), _retry_seconds())

    attempts = Retrying(
        retry=retry_if_exception(lambda error: not isinstance(error, GraphmillError) and bool(transient_cause(error))),
        wait=wait_random_exponential(_FIRST_PAUSE, _LONGEST_PAUSE),  # so that all tasks do not come back at once
        stop=is_over,
        before_sleep=warn,
        reraise=True,
    )
    try:
        result = attempts(action)
    except GraphmillError:
        raise
    except Exception as error:
        if transient_cause(error):
            outage.record()
            raise OutageError(
                f"{url}: the storage still fails after {_retry_seconds():g} s: {_describe(url, error)}\n"
                f"Check that it is up and can be reached, and run again. {RETRY_VARIABLE} sets how long to wait."
            ) from None
        is_plain = isinstance(error, _PLAIN_ERRORS) and not permission_cause(error) and not masked_cause(error)
        if is_plain and not has_variables(url):
            raise
        raise _permanent_error(url, error) from None
    if reaches_server:
        outage.clear()
    return result


def within(seconds: float, action: Callable[[], Result], server: str) -> Result:
    """Give a deadline to a call that cannot be cancelled, by running it in a thread that can be left behind."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not wait([outcome], seconds).done:
        raise TimeoutError(f"{server} did not answer in {seconds:g} s")
    return outcome.result()


def _retry_seconds() -> float:
    given = os.environ.get(RETRY_VARIABLE) or str(_RETRY_SECONDS)
    if not given.isdecimal():
        raise InputError(f'{RETRY_VARIABLE} is "{given}". Set it to a whole number of seconds.')
    return float(given)


def _permanent_error(url: str, error: Exception) -> Exception:
    if denied := permission_cause(error):
        return PermissionError(f"{url}: {_describe(url, denied)}")
    if masked := masked_cause(error):
        return StorageError(f"{url}: {_describe(url, masked)}")
    message = _describe(url, error)
    for kind in _PLAIN_ERRORS:
        if isinstance(error, kind):
            return kind(f"{url}: {message}")
    if type(error).__name__ in ("NoCredentialsError", "PartialCredentialsError"):
        return InputError(f"{url}: {message}.\nSet AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.")
    return StorageError(f"{url}: {message}")


def _describe(url: str, error: BaseException) -> str:
    error = transient_cause(error) or error
    message = conceal(str(error) or type(error).__name__, [url])
    # An HTTP client re-encodes the query that it quotes, so its values may no longer be recognised.
    return message.partition("?")[0] if "?" in url and has_variables(url) else message


class Outage:
    """Remembers that retries on a server have run out, for all of a run's processes on one host.

    Without it, a Spark task, its second attempt, a restarted trainer and each step of cleaning up would all wait again.
    """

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
