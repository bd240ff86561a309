"""Calls to remote storage, tried again while the fault looks like one that passes."""

import logging
import os
import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from graphmill.config.variables import conceal, has_variables
from graphmill.errors import GraphmillError, InputError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

PATIENCE_VARIABLE = "GRAPHMILL_STORAGE_SECONDS"
_PATIENCE_SECONDS = 120
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0
# By name, since each driver is optional: Python's own, then botocore's, aiohttp's and urllib3's.
_PASSING_ERRORS = frozenset(
    {"ConnectionError", "TimeoutError", "IncompleteRead"}
    | {"HTTPClientError", "IncompleteReadError", "ResponseParserError"}
    | {"ClientConnectionError", "ClientPayloadError", "ProtocolError"}
)
# 409 is S3's answer to one of two exclusive writes that are under way at once.
_PASSING_STATUSES = (408, 409, 429, 500, 502, 503, 504)
_PLAIN_ERRORS = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, NotADirectoryError)


class StorageError(GraphmillError, OSError):
    """The storage failed, and not the file: running again may mend it."""


class OutageError(StorageError):
    """The storage kept failing for as long as we wait."""


def retrying(url: str, action: Callable[[], Result]) -> Result:
    """Call `action`, which must be safe to repeat. Raises only OSError and InputError, free of secrets."""
    deadline, pause = None, _FIRST_PAUSE
    while True:
        try:
            return action()
        except GraphmillError:
            raise
        except Exception as error:
            passing = passing_fault(error)
            if passing is None:
                if isinstance(error, _PLAIN_ERRORS) and not has_variables(url):
                    raise
                raise _lasting(url, error) from None
            said = _said(url, passing)
        if deadline is None:
            deadline = time.monotonic() + _patience()
            log.warning("%s: %s. Trying again for up to %g s", url, said, _patience())
        if time.monotonic() >= deadline:
            raise OutageError(
                f"{url}: the storage still fails after {_patience():g} s: {said}\nCheck that it is up and can be "
                f"reached, and run again. {PATIENCE_VARIABLE} sets how long to wait."
            )
        time.sleep(pause * random.uniform(0.5, 1))  # so that all tasks do not come back at once
        pause = min(2 * pause, _LONGEST_PAUSE)


def passing_fault(error: BaseException) -> BaseException | None:
    """Return the fault behind the error that may pass, if there is one."""
    return next(filter(_passes, _causes(error)), None)


def _patience() -> float:
    given = os.environ.get(PATIENCE_VARIABLE) or str(_PATIENCE_SECONDS)
    if not given.isdecimal():
        raise InputError(f'{PATIENCE_VARIABLE} is "{given}". Set it to a whole number of seconds.')
    return float(given)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Drivers rename errors: over HTTP, even a refused connection comes as FileNotFoundError."""
    while error is not None:
        yield error
        error = error.__cause__


def _passes(error: BaseException) -> bool:
    response = getattr(error, "response", None)
    status = getattr(error, "status", None)
    if isinstance(response, dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status in _PASSING_STATUSES or any(kind.__name__ in _PASSING_ERRORS for kind in type(error).__mro__)


def _lasting(url: str, error: Exception) -> Exception:
    said = _said(url, error)
    for kind in _PLAIN_ERRORS:
        if isinstance(error, kind):
            return kind(f"{url}: {said}")
    if type(error).__name__ in ("NoCredentialsError", "PartialCredentialsError"):
        return InputError(f"{url}: {said}.\nSet AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.")
    return StorageError(f"{url}: {said}")


def _said(url: str, error: BaseException) -> str:
    said = conceal(str(error) or type(error).__name__, [url])
    # An HTTP client re-encodes the query that it quotes, so its values may no longer be recognised.
    return said.partition("?")[0] if "?" in url and has_variables(url) else said
