"""The Redis sink. Each version has keys of its own, and `<name>:current` moves once all of them are there.

One rule clears up after every switch, failure and kill. A key that is not of the current version expires together with
`<name>:grace:<version>`, which the switch away from that version sets, and goes at once if there is no such marker.
"""

import inspect
import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from graphmill.errors import GraphmillError, InputError
from graphmill.export.sinks.delivery import Delivery, key_columns
from graphmill.export.sinks.redis_lock import Lock
from graphmill.export.sinks.urls import unreadable_url
from graphmill.runtime import progress

GRACE_SECONDS = 300  # from a switch until the old version's keys expire
READER_SECONDS = 60  # for which a reader may keep the value of `current`
# Up to these sizes, one transaction can replace a version without holding Redis up for long.
SMALL_BYTES, _SMALL_KEYS = 4 << 20, 50_000
_STAND_IN = "-new"
_ANY_VERSION = "????-??-??.*"
_KEY = re.compile(rf"[^:]+:(\d{{4}}-\d\d-\d\d\.\d+(?:{_STAND_IN})?):[\w-]+:[\w-]+(?::|$)")
_COMMANDS = "GET, MGET, EXISTS, TTL, SCAN, SET, MSET, EXPIRE, DEL, WATCH, UNWATCH, MULTI and EXEC"
_MAKE_ROOM = "Give it the memory for two versions."

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@contextmanager
def connect(url: str, name: str) -> Iterator["Redis"]:
    try:
        with _open(url, name) as client, ExitStack() as cleanup:
            yield Redis(client, name, cleanup)
    except redis.OutOfMemoryError:
        raise GraphmillError(f"Redis is full. {_MAKE_ROOM}") from None
    except redis.RedisError as error:
        said = str(error).rpartition("of pipeline caused error: ")[2]  # it starts by quoting the whole command
        if isinstance(error, redis.exceptions.NoPermissionError) or re.search("NOPERM|EXEC without MULTI", said):
            raise InputError(f"{said}. Allow its user {_COMMANDS}, on the keys {name}:*.") from None
        raise GraphmillError(said) from None


def _open(url: str, name: str) -> Any:
    options = {"socket_connect_timeout": 10, "socket_timeout": 60, "retry": Retry(NoBackoff(), 0)}
    try:
        client = redis.Redis.from_url(url, decode_responses=True, encoding_errors="surrogateescape", **options)
        client.get(f"{name}:current")  # redis-py passes options on unchecked, so a bad one fails only now
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError):
        has_tls = url.startswith("rediss")
        known = [each for each in inspect.signature(redis.Redis).parameters if has_tls or "ssl" not in each]
        raise unreadable_url(url, "redis-py", known, "redis://:${PASSWORD}@cache:6379/0") from None
    return client


class Redis:
    def __init__(self, client: Any, name: str, cleanup: ExitStack) -> None:
        self._client, self._name, self._cleanup = client, name, cleanup
        self._lock = Lock(client, self._key("lock"))
        self._replaced: set[str] = set()  # the versions that this connection has switched away from

    def lock(self) -> None:
        self._cleanup.callback(self._lock.release)
        try:
            self._lock.acquire()
        except redis.OutOfMemoryError:  # perhaps with the keys of a load that was killed
            self._sweep()
        # An ACL that forbids clearing up must stop a load before it has written anything.
        with self._lock.transaction() as transaction:
            unused = self._key("grace:none")
            transaction.exists(unused).ttl(unused).expire(unused, 0).delete(unused)

    def serving(self) -> tuple[str, str] | None:
        version, signature = self._client.mget(self._key("current"), self._key("signature"))
        return (version, signature) if version else None

    def owner(self) -> str | None:
        return self._client.get(self._key("loaded-by")) or None

    def serve(self, delivery: Delivery, owner: str) -> int | None:
        if any(each.kind == "vectors" for each in delivery.tables):
            raise InputError("only Postgres takes vectors. Remove the key.")
        version, held = delivery.version, self._sweep()[delivery.version]
        current, signature = self.serving() or (None, None)
        if current == version:
            is_clash = signature != delivery.signature
            if not is_clash:
                found, expected = self._count(delivery, version)
                if held <= found == expected:
                    with self._lock.transaction() as transaction:
                        transaction.set(self._key("loaded-by"), owner)
                    return None
                is_clash = held > found
        else:
            is_clash = self._client.get(self._key(f"grace:{version}")) not in (None, delivery.signature)
        # In a clash, readers may be on another load's keys under this very name, as after a workdir was wiped.
        if is_clash and delivery.size <= SMALL_BYTES and held <= _SMALL_KEYS:
            return self._replace_at_once(delivery, owner)
        if is_clash and current == version:
            self._load(delivery, version + _STAND_IN, owner)
        return self._load(delivery, version, owner)

    def clear_away(self, delivery: Delivery) -> None:
        progress.report(1, "clearing the old version")
        while self._replaced:
            self._sweep(self._replaced.pop())

    def _load(self, delivery: Delivery, version: str, owner: str) -> int:
        """Write the keys under the name `version`, and switch to them."""
        self._vacate(version, delivery.signature)
        try:
            for entries in self._entries(delivery, version):
                self._require_room(entries)
                with self._lock.transaction() as transaction:
                    transaction.mset(entries)  # this also ends an expiry
            found, expected = self._count(delivery, version)
            if found < expected:
                raise GraphmillError(f"Redis lost {expected - found:,} keys during the load. {_MAKE_ROOM}")
            with self._lock.transaction() as transaction:
                self._switch(transaction, delivery, version, owner)
        except BaseException:
            with suppress(redis.RedisError, GraphmillError):  # the next load will do it
                self._sweep(version)
            raise
        return expected

    def _replace_at_once(self, delivery: Delivery, owner: str) -> int:
        old = [key for page in self._scan(delivery.version) for key in page.get(delivery.version, [])]
        entries = {key: value for batch in self._entries(delivery, delivery.version) for key, value in batch.items()}
        self._require_room(entries)
        with self._lock.transaction() as transaction:
            if old:
                transaction.delete(*old)
            if entries:
                transaction.mset(entries)
            self._switch(transaction, delivery, delivery.version, owner)
        return len(entries)

    def _switch(self, transaction: Any, delivery: Delivery, version: str, owner: str) -> None:
        old, old_signature = self.serving() or (None, None)
        if old and old != version:
            # A rollback writes over keys that have its signature. Those that a stand-in replaces must go instead.
            is_reusable = old_signature and old + _STAND_IN != version
            transaction.set(self._key(f"grace:{old}"), old_signature if is_reusable else "", ex=GRACE_SECONDS)
            self._replaced.add(old)
        state = {"current": version, "signature": delivery.signature, "loaded-by": owner}
        transaction.mset({self._key(name): value for name, value in state.items()})
        transaction.delete(self._key(f"grace:{version}"), self._key("loaded"))  # the latter is no longer read

    def _vacate(self, version: str, signature: str) -> None:
        """Remove other content that is under this name, as soon as no reader can be on it."""
        marker = self._key(f"grace:{version}")
        if self._client.get(marker) == signature:
            return
        while self._client.ttl(marker) > GRACE_SECONDS - READER_SECONDS:
            progress.report(0, f"waiting for the readers of the earlier {version}")
            self._lock.renew()
            time.sleep(0.5)
        with self._lock.transaction() as transaction:
            transaction.delete(marker)
        self._sweep(version)

    def _sweep(self, pattern: str = _ANY_VERSION) -> Counter[str]:
        """Apply the module's rule to these versions. Returns how many keys of each it met."""
        current, met = self._client.get(self._key("current")), Counter[str]()
        for page in self._scan(pattern):
            for version, keys in page.items():
                met[version] += len(keys)
                if version != current:
                    self._expire(keys, self._client.ttl(self._key(f"grace:{version}")))
        return met

    def _expire(self, keys: list[str], seconds: int) -> None:
        try:
            with self._lock.transaction() as transaction:
                if seconds > 0:
                    for key in keys:
                        transaction.expire(key, seconds)
                else:
                    transaction.delete(*keys)
        except redis.OutOfMemoryError:  # a full server refuses every transaction. This one has checked the lock
            self._client.delete(*keys)

    def _scan(self, pattern: str) -> Iterator[dict[str, list[str]]]:
        """Each page of keys, by version."""
        cursor = None
        while cursor != 0:
            cursor, keys = self._client.scan(cursor or 0, self._key(f"{pattern}:*"), 5000)
            page = defaultdict(list)
            for key in keys:
                if found := _KEY.match(key):
                    page[found[1]].append(key)
            yield page
            with suppress(redis.OutOfMemoryError):
                self._lock.renew()

    def _count(self, delivery: Delivery, version: str) -> tuple[int, int]:
        """How many of the delivery's keys there are, and how many there should be."""
        found = expected = 0
        for keys, _ in self._batches(delivery, version, keys_only=True):
            found, expected = found + self._client.exists(*keys), expected + len(keys)
            self._lock.renew()
        return found, expected

    def _require_room(self, entries: dict[str, str]) -> None:
        """Stop short of the limit, where `allkeys-*` would evict live lists and `noeviction` would refuse others."""
        try:
            memory = self._client.info("memory")
        except redis.ResponseError:  # a user need not be allowed to ask
            return
        if not memory.get("maxmemory") or memory.get("maxmemory_policy", "").startswith("volatile"):
            return
        # Redis holds a command both as it came and parsed, and a key has about 100 bytes of overhead.
        needed = 2 * (sum(map(len, entries)) + sum(map(len, entries.values())) + 100 * len(entries))
        if memory["used_memory"] - memory.get("mem_not_counted_for_evict", 0) + needed > memory["maxmemory"]:
            raise redis.OutOfMemoryError

    def _entries(self, delivery: Delivery, version: str) -> Iterator[dict[str, str]]:
        for keys, batch in self._batches(delivery, version):
            yield dict(zip(keys, map(_encode, batch["neighbors"].to_pylist()), strict=True))

    def _batches(
        self, delivery: Delivery, version: str, keys_only: bool = False
    ) -> Iterator[tuple[list[str], pa.RecordBatch]]:
        for table in delivery.tables:
            prefix = self._key(f"{version}:{table.model}:{table.name}")
            for batch in delivery.batches(table, keys_only):
                parts = [batch[name].cast(pa.string()) for name in key_columns(batch.schema)]
                keys = pc.binary_join_element_wise(pa.repeat(prefix, len(batch)), *parts, ":", null_handling="skip")
                yield keys.to_pylist(), batch

    def _key(self, rest: str) -> str:
        return f"{self._name}:{rest}"
