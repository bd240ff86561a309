"""What a driver's error means: a transient failure, denied access, or a missing file."""

from collections.abc import Iterator

# By name, since each driver is optional.
_TRANSIENT_ERRORS = frozenset(
    {"ConnectionError", "TimeoutError", "IncompleteRead"}  # Python's
    | {"HTTPClientError", "IncompleteReadError", "ResponseParserError"}  # botocore's
    | {"ClientConnectionError", "ClientPayloadError", "ProtocolError"}  # aiohttp's and urllib3's
    | {"ServiceRequestError", "ServiceResponseError"}  # Azure's
    | {"Timeout", "ChunkedEncodingError", "TransportError", "ChecksumError"}  # those that gcsfs passes on
    | {"TTransportException"}  # Thrift's, from a Hive metastore
)
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
# S3's answer to one of two exclusive writes that are under way at once. On Azure it means a lease or a lock.
_CONFLICT = 409


def transient_cause(error: BaseException) -> BaseException | None:
    """Return the transient error behind this one, if there is one."""
    return next(filter(_is_transient, _causes(error)), None)


def permission_cause(error: BaseException) -> BaseException | None:
    """Return the error behind this one that denies access, if there is one."""
    return next(filter(_is_denied, _causes(error)), None)


def masked_cause(error: Exception) -> BaseException | None:
    """Return the real error behind a FileNotFoundError, if there is one. Over HTTP, every failure comes as that."""
    if not isinstance(error, FileNotFoundError):
        return None
    failed = (cause for cause in _causes(error) if _status(cause) not in (None, 404, 410))
    return transient_cause(error) or permission_cause(error) or next(failed, None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _is_transient(error: BaseException) -> bool:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    conflict = _status(error) == _CONFLICT and "AzureError" not in kinds
    return conflict or _status(error) in _TRANSIENT_STATUSES or not kinds.isdisjoint(_TRANSIENT_ERRORS)


def _is_denied(error: BaseException) -> bool:
    # gcsfs turns a 403 into a bare OSError, and Glue refuses with a 400.
    says_so = str(error).startswith("Forbidden: ") or type(error).__name__ == "AccessDeniedException"
    return isinstance(error, PermissionError) or _status(error) in (401, 403) or says_so


def _status(error: BaseException) -> int | None:
    """The HTTP status, from where botocore, requests, Azure, aiohttp or gcsfs keeps it."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        places = ((response, "status_code"), (error, "status_code"), (error, "status"), (error, "code"))
        status = next((found for holder, name in places if (found := getattr(holder, name, None)) is not None), None)
    return int(str(status)) if str(status).isdecimal() else None
