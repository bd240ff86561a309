"""The Redis sink's lock. Every write is a transaction that fails once the lock is lost, so a stalled load does no harm.

redis-py's own lock guards no write, needs scripts, and has an expiry, which makes it the first key to be evicted.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import redis

from graphmill.export.sinks.delivery import OvertakenError

LOCK_SECONDS = 15  # without a write, after which another process may take over
_LOST = "its lock was taken by another load, or lost with Redis's keys."


class Lock:
    """Its value changes with each write. That tells a process that waits whether the holder is still at work."""

    def __init__(self, client: Any, key: str) -> None:
        self._client, self._key = client, key
        self._expected: set[str | None] = set()

    def acquire(self) -> None:
        seen, since = None, time.monotonic()
        while True:
            if (value := self._client.get(self._key)) != seen:
                seen, since = value, time.monotonic()
            if value is None or time.monotonic() - since > LOCK_SECONDS:
                self._expected = {value}
                with suppress(OvertakenError):
                    self.renew()
                    return
            time.sleep(0.1)

    def renew(self) -> None:
        with self.transaction():
            pass

    def release(self) -> None:
        with suppress(redis.RedisError):  # the next load takes it over
            if self._expected and self._client.get(self._key) in self._expected - {None}:
                self._client.delete(self._key)

    @contextmanager
    def transaction(self) -> Iterator[Any]:
        """The block queues commands, which all run at its end, or none."""
        value = secrets.token_hex(8)
        with self._client.pipeline() as transaction:
            try:
                transaction.watch(self._key)
                if transaction.get(self._key) not in self._expected:
                    raise OvertakenError(_LOST)
                transaction.multi()
                transaction.set(self._key, value)
                yield transaction
                self._expected.add(value)  # the reply may never come
                transaction.execute()
            except redis.WatchError:
                raise OvertakenError(_LOST) from None
            except redis.exceptions.ExecAbortError as error:
                if "OOM" in str(error):  # the server filled up with the last command that was queued
                    raise redis.OutOfMemoryError from None
                raise
        self._expected = {value}
