"""The Redis sink. Each version has keys of its own, and `<name>:current` moves once all of them are there."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from graphmill.errors import GraphmillError, InputError
from graphmill.runtime import progress
from graphmill.runtime.usage import repeating
from graphmill.sinks.delivery import Delivery, Table

GRACE_SECONDS = 300  # for a reader that has just read the old version's name
LOCK_SECONDS = 15  # without a sign of life, after which another process may take over
_KEYS_PER_COMMAND = 500
_MAKE_ROOM = "Give it the memory for two versions."

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@contextmanager
def connect(url: str, name: str) -> Iterator["Redis"]:
    # No silent reconnection: a server that has restarted may have lost the first half of a load.
    options = {"socket_connect_timeout": 10, "socket_timeout": 60, "retry": Retry(NoBackoff(), 0)}
    try:
        client = redis.Redis.from_url(url, decode_responses=True, **options)
    except ValueError:  # its message may quote the password
        raise InputError("redis-py cannot read its URL. Write it like redis://:${PASSWORD}@cache:6379/0.") from None
    try:
        with client, ExitStack() as cleanup:
            yield Redis(client, name, cleanup)
    except redis.OutOfMemoryError:
        raise GraphmillError(f"Redis is full. {_MAKE_ROOM}") from None
    except redis.RedisError as error:
        # An error in a pipeline starts by quoting the whole command.
        raise GraphmillError(str(error).rpartition("of pipeline caused error: ")[2]) from None


class Redis:
    """`<name>:loaded` has the prefix of every set of keys that was begun, and is not yet set to expire."""

    def __init__(self, client: Any, name: str, cleanup: ExitStack) -> None:
        self._client, self._name, self._cleanup = client, name, cleanup
        self._lock = client.lock(f"{name}:lock", timeout=LOCK_SECONDS, thread_local=False)

    def lock(self) -> None:
        self._lock.acquire()
        self._cleanup.callback(self._quietly, self._lock.release)
        self._cleanup.enter_context(repeating(lambda: self._quietly(self._lock.reacquire), LOCK_SECONDS / 5))

    def serving(self) -> tuple[str, str] | None:
        version, signature = self._client.mget(f"{self._name}:current", f"{self._name}:signature")
        return (version, signature) if version else None

    def serve(self, delivery: Delivery) -> None:
        if any(each.kind == "vectors" for each in delivery.tables):
            raise InputError("only Postgres takes vectors. Remove the key.")
        name, serving = self._name, self.serving()
        prefixes = [f"{name}:{delivery.version}:{each.model}:{each.name}" for each in delivery.tables]
        if serving != (delivery.version, delivery.signature):
            self._remove_unserved()
            evicted = self._evicted()
            try:
                for table, prefix in zip(delivery.tables, prefixes, strict=True):
                    self._client.sadd(f"{name}:loaded", prefix)
                    self._load(delivery, table, prefix)
                if self._evicted() > evicted:
                    raise GraphmillError(f"Redis evicted keys during the load. {_MAKE_ROOM}")
            except (GraphmillError, redis.ResponseError):
                self._quietly(self._remove_unserved)  # or a full server would stay full
                raise
            self._lock.reacquire()  # which fails if it was lost
            self._client.mset({f"{name}:current": delivery.version, f"{name}:signature": delivery.signature})
        progress.report(1, "clearing the old version")
        for prefix in self._client.smembers(f"{name}:loaded") - set(prefixes):
            self._remove(prefix, GRACE_SECONDS)

    def _evicted(self) -> int:
        """Under other policies, Redis evicts only keys that expire."""
        with suppress(redis.ResponseError):  # a role need not be allowed to ask
            if (info := self._client.info()).get("maxmemory_policy", "").startswith("allkeys"):
                return int(info["evicted_keys"])
        return 0

    def _remove_unserved(self) -> None:
        served = f"{self._name}:{self._client.get(f'{self._name}:current')}:"
        for prefix in self._client.smembers(f"{self._name}:loaded"):
            if not prefix.startswith(served):
                self._remove(prefix, 0)

    def _load(self, delivery: Delivery, table: Table, prefix: str) -> None:
        for batch in delivery.batches(table):
            parts = [batch[name].cast(pa.string()) for name in ("id", "user") if name in batch.schema.names]
            keys = pc.binary_join_element_wise(
                pa.repeat(prefix, len(batch)), *parts, ":", null_handling="skip"
            ).to_pylist()
            entries = list(zip(keys, map(_encode, batch["neighbors"].to_pylist()), strict=True))
            with self._client.pipeline(transaction=False) as pipeline:
                for start in range(0, len(entries), _KEYS_PER_COMMAND):
                    pipeline.mset(dict(entries[start : start + _KEYS_PER_COMMAND]))  # this also ends an expiry
                pipeline.execute()

    def _remove(self, prefix: str, after_seconds: int) -> None:
        cursor = None
        while cursor != 0:
            cursor, keys = self._client.scan(cursor or 0, f"{prefix}:*", 5000)
            with self._client.pipeline(transaction=False) as pipeline:
                for key in (prefix, *keys):
                    pipeline.expire(key, after_seconds)
                pipeline.execute()
        self._client.srem(f"{self._name}:loaded", prefix)

    @staticmethod
    def _quietly(action: Any) -> None:
        with suppress(redis.RedisError):  # the load itself will report it
            action()
