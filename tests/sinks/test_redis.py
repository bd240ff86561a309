"""The Redis sink when memory is short, commands are forbidden, keys are lost and loads stall."""

import json
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from benchmarks.serving import publish_lists

from graphmill.errors import GraphmillError, InputError
from graphmill.export.sinks.redis import GRACE_SECONDS, Redis
from graphmill.export.sinks.redis_lock import Lock
from sink_readers import publish, published, set_sink, sync, versions_of

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(shops, monkeypatch):
    monkeypatch.setattr("graphmill.export.sinks.redis_lock.LOCK_SECONDS", 0.2)
    shops["Redis"].client.flushall()
    yield shops["Redis"]
    shops["Redis"].client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")


def limit_memory(shop, spare_bytes, policy):
    shop.client.config_set("maxmemory", shop.client.info()["used_memory"] + spare_bytes, "maxmemory-policy", policy)


def connect_as(project, shop, monkeypatch, *rules):
    shop.client.execute_command("ACL", "SETUSER", shop.name, "reset", "on", ">canary", f"~{shop.name}:*", *rules)
    monkeypatch.setenv("WHOLE_URL", f"redis://{shop.name}:canary@{urlsplit(shop.url).netloc.partition('@')[2]}/0")
    set_sink(project, shop, url="${WHOLE_URL}")


def before_each_write(monkeypatch, action):
    """`action` gets the names of the commands that the sink is about to commit."""
    transaction = Lock.transaction

    @contextmanager
    def watched(self):
        with transaction(self) as queued:
            yield queued
            action({words[0] for words, _ in queued.command_stack})

    monkeypatch.setattr(Lock, "transaction", watched)


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-random", "volatile-ttl"])
def test_a_load_that_does_not_fit_is_taken_back_and_costs_no_live_key(project, shop, policy):
    first = publish_lists(project.home, "2026-03-01", 1000, 2)
    sync(project, shop)
    before = shop.lists()
    publish_lists(project.home, "2026-03-02", 40_000)
    limit_memory(shop, 8_000_000, policy)
    with pytest.raises(GraphmillError, match="memory for two versions"):
        sync(project, shop)
    assert (shop.version(), shop.lists(), shop.is_loading()) == (first, before, False)


def test_a_load_can_make_room_by_evicting_keys_that_expire(project, shop):
    with shop.client.pipeline() as pipeline:
        for number in range(1000):
            pipeline.set(f"cached:{number}", "x" * 10_000, ex=3600)
        pipeline.execute()
    limit_memory(shop, 500_000, "volatile-ttl")
    version = publish_lists(project.home, "2026-03-01", 10_000)
    sync(project, shop)
    assert len(shop.client.keys("cached:*")) < 1000
    assert (shop.version(), shop.lists(), shop.leftovers()) == (version, published(project), set())


def test_a_server_that_a_killed_load_has_filled_is_freed(project, shop):
    shop.client.mset({f"{shop.name}:2026-03-02.1:main:similar:{number}": "x" * 10_000 for number in range(500)})
    shop.client.set(f"{shop.name}:lock", "of the killed load")
    limit_memory(shop, -1_000_000, "noeviction")
    publish(project, 3, similar={"a": ["b"]})
    sync(project, shop)
    assert (shop.lists(), shop.is_loading()) == ({"a": ["b"]}, False)


def test_the_documented_commands_are_enough(project, shop, monkeypatch):
    commands = ["get", "mget", "exists", "ttl", "scan", "set", "mset", "expire", "del", "watch", "unwatch", "multi"]
    connect_as(project, shop, monkeypatch, *(f"+{each}" for each in [*commands, "exec"]))
    for day in (1, 2):
        publish(project, day, similar={"a": [f"day {day}"]})
        sync(project, shop)
    assert (shop.lists(), shop.leftovers()) == ({"a": ["day 2"]}, set())


@pytest.mark.parametrize("command", ["scan", "expire", "del", "exists", "ttl", "mset", "watch", "multi", "exec"])
def test_a_forbidden_command_stops_a_load_before_its_first_list(project, shop, monkeypatch, command):
    connect_as(project, shop, monkeypatch, "+@all", f"-{command}")
    publish(project, 2, similar={"a": ["b"]})
    with pytest.raises(InputError, match=f"(?i){command}.*Allow its user"):
        sync(project, shop)
    assert not shop.is_loading()


@pytest.mark.parametrize("stalls_in", ["MSET", "EXPIRE"])
def test_a_load_that_stalls_past_its_lock_cannot_harm_a_rollback(project, shop, monkeypatch, stalls_in):
    first = publish_lists(project.home, "2026-03-01", 100, 2)
    sync(project, shop)
    before = shop.lists()
    publish_lists(project.home, "2026-03-02", 6000)
    writes = []

    def roll_back_meanwhile(commands):
        if stalls_in in commands:
            writes.append(commands)
            if len(writes) == 2:  # which for MSET is in the middle of the lists, and for EXPIRE after the switch
                versions_of(project).roll_back(first)
                assert f"serves {first}" in sync(project, shop)

    before_each_write(monkeypatch, roll_back_meanwhile)
    assert f"serves {first}: it had that version already" in sync(project, shop)
    assert (shop.version(), shop.lists(), shop.leftovers()) == (first, before, set())


def test_the_grace_runs_from_the_switch_even_if_the_load_is_lost_right_after(project, shop, monkeypatch):
    old = f"{shop.name}:{publish(project, 1, similar={'a': ['b']})}:main:similar:a"
    sync(project, shop)
    publish(project, 2, similar={"a": ["c"]})

    def lose_the_connection(*_):
        raise GraphmillError("the connection is lost")

    with monkeypatch.context() as patch:
        patch.setattr(Redis, "clear_away", lose_the_connection)
        with pytest.raises(GraphmillError, match=r"serves 2026-03-02\.1, but may still hold the version before"):
            sync(project, shop)
    marker = f"{shop.name}:grace:2026-03-01.1"
    assert GRACE_SECONDS - 100 < shop.client.ttl(marker) <= GRACE_SECONDS
    shop.client.expire(marker, 100)
    sync(project, shop)
    assert 0 < shop.client.ttl(old) <= 100
    shop.client.delete(marker)
    sync(project, shop)
    assert not shop.client.exists(old)


@pytest.mark.parametrize("lost", ["2026-03-01.1:main:similar:a", "current", "signature", "*"])
def test_sync_mends_lost_keys(project, shop, lost):
    publish(project, 1, similar={"a": ["b"], "b": ["a"]})
    sync(project, shop)
    shop.client.delete(*shop.client.keys(f"{shop.name}:{lost}"))
    assert "2 rows loaded" in sync(project, shop)
    assert ("already" in sync(project, shop), shop.lists()) == (True, published(project))


def test_keys_that_are_lost_during_a_load_stop_the_switch(project, shop, monkeypatch):
    publish_lists(project.home, "2026-03-02", 6000)
    before_each_write(monkeypatch, lambda _: shop.client.delete(f"{shop.name}:2026-03-02.1:main:similar:node-7"))
    with pytest.raises(GraphmillError, match="lost 1 keys during the load"):
        sync(project, shop)
    assert (shop.version(), shop.is_loading()) == (None, False)


@pytest.mark.parametrize("is_large", [False, True])
def test_readers_find_one_whole_load_while_a_version_name_is_reused(project, shop, monkeypatch, is_large):
    monkeypatch.setattr("graphmill.export.sinks.redis.READER_SECONDS", 1)
    monkeypatch.setattr("graphmill.export.sinks.delivery._BATCH_VALUES", 1)
    if is_large:
        monkeypatch.setattr("graphmill.export.sinks.redis.SMALL_BYTES", 0)
    old, new = {"a": ["old"], "b": ["old"], "deleted": ["old"]}, {"a": ["new"], "b": ["new"]}
    version = publish(project, 1, similar=old)
    sync(project, shop)
    shutil.rmtree(project.home)
    publish(project, 1, similar=new)
    seen = []

    def read(_):
        seen.append(shop.lists())
        # A reader may have kept the name from before the switch.
        if shop.client.ttl(f"{shop.name}:grace:{version}") > 0:
            assert json.loads(shop.client.get(f"{shop.name}:{version}:main:similar:a")) == ["old"]

    before_each_write(monkeypatch, read)
    sync(project, shop)
    assert seen == [old] * seen.count(old) + [new] * seen.count(new)
    assert (shop.version(), shop.lists(), shop.leftovers()) == (version, new, set())
    assert not shop.client.keys("*deleted")


@pytest.mark.parametrize("small_bytes", [0, 10_000])
def test_a_reused_name_does_not_meet_keys_in_their_grace(project, shop, monkeypatch, small_bytes):
    monkeypatch.setattr("graphmill.export.sinks.redis.SMALL_BYTES", small_bytes)
    monkeypatch.setattr("graphmill.export.sinks.redis.READER_SECONDS", 0)
    for day in (1, 2):
        publish(project, day, similar={"deleted": ["a"]})
        sync(project, shop)
    shutil.rmtree(project.home)
    publish(project, 1, similar={"a": ["b"]})
    sync(project, shop)
    assert (shop.lists(), shop.leftovers()) == ({"a": ["b"]}, set())


def test_a_sink_with_no_owner_is_adopted_and_rid_of_strays_only(project, shop):
    version = publish(project, 1, similar={"a": ["b"]})
    sync(project, shop)
    shop.client.delete(f"{shop.name}:loaded-by")
    strays = [f"{shop.name}:{each}:main:similar:deleted" for each in (version, "2026-02-01.1")]
    others = [
        f"{shop.name}:cart:7",
        f"{shop.name}:2026-03-01.sales:by:hour",
        f"{shop.name}2:2026-02-01.1:main:similar:a",
    ]
    shop.client.mset(dict.fromkeys(strays + others, "[]"))
    sync(project, shop)
    assert (shop.client.exists(*strays), shop.client.exists(*others), shop.lists()) == (0, 3, {"a": ["b"]})
