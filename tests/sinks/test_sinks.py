"""Real Postgres and Redis servers, read as a shop reads them."""

import json
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import psycopg
import pyarrow.parquet as pq
import pytest
import redis
from benchmarks import servers
from benchmarks.serving import MODELS, publish_lists

import graphmill
from graphmill.config.loader import load_config
from graphmill.errors import GraphmillError, InputError
from graphmill.sinks.sync import connected, sync_sink
from graphmill.store.location import Location
from graphmill.store.sinks import SinkState
from s3_server import free_ports

pytestmark = pytest.mark.slow

AWKWARD = ["it's", 'a"b', "back\\slash", "{x,y}", "NULL", "x:*", "é 日本", "'); DROP TABLE t; --", "%s"]


class Postgres:
    def __init__(self, url, name):
        self.url, self.name, self.client = url, name, psycopg.connect(url, autocommit=True)

    def ask(self, query, *values):
        return self.client.execute(query.replace("shop.", f"{self.name}."), values or None).fetchall()

    def version(self):
        return self.ask("SELECT version FROM shop.current")[0][0]

    def lists(self, name="similar"):
        return {str(id): found for id, found in self.ask(f"SELECT id, neighbors FROM shop.main_{name}")}

    def default(self, name):
        return self.ask(f"SELECT neighbors FROM shop.main_{name}_default")[0][0]

    def firsts(self, ids):
        return [first for (first,) in self.ask("SELECT neighbors[1] FROM shop.main_similar WHERE id = ANY(%s)", ids)]

    def is_loading(self):
        return bool(self.ask("SELECT FROM pg_stat_progress_copy WHERE tuples_processed > 0"))

    def leftovers(self):
        tables = self.ask("SELECT tablename FROM pg_tables WHERE schemaname = %s", self.name)
        return {name for (name,) in tables} - set(self.ask("SELECT tables FROM shop.current")[0][0])


class Redis:
    def __init__(self, url, name):
        self.url, self.name, self.client = url, name, redis.Redis.from_url(url, decode_responses=True)

    def version(self):
        return self.client.get(f"{self.name}:current")

    def lists(self, name="similar"):
        prefix = f"{self.name}:{self.version()}:main:{name}:"
        keys = self.client.keys(f"{prefix}*")
        return {
            key.removeprefix(prefix): json.loads(value) for key, value in zip(keys, self.client.mget(keys), strict=True)
        }

    def default(self, name):
        return json.loads(self.client.get(f"{self.name}:{self.version()}:main:{name}"))

    def firsts(self, ids):
        version = self.version()
        return [json.loads(self.client.get(f"{self.name}:{version}:main:similar:{id}"))[0] for id in ids]

    def is_loading(self):
        return bool(self.client.keys(f"{self.name}:2026-03-02.1:*"))

    def leftovers(self):
        """Also fails if a live key will expire."""
        keys = self.client.keys(f"{self.name}:2026*")
        pipeline = self.client.pipeline()
        [pipeline.ttl(key) for key in keys]
        lasting = {key for key, seconds in zip(keys, pipeline.execute(), strict=True) if seconds == -1}
        return lasting ^ {key for key in keys if key.startswith(f"{self.name}:{self.version()}:")}


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    with servers.postgres(folder / "postgres.log") as database, servers.redis(folder / "redis.log") as cache:
        yield {Postgres: f"postgresql://{database}", Redis: f"redis://{cache}"}


@pytest.fixture
def shops(urls, project, monkeypatch):
    """Both servers, for a pipeline with a name of its own."""
    name = f"shop_{uuid.uuid4().hex[:8]}"
    project.home = project.home.with_name(name)
    shops = {kind.__name__: kind(url, name) for kind, url in urls.items()}
    sinks = {}
    for key, shop in shops.items():
        monkeypatch.setenv(f"{key}_PASSWORD", password := urlsplit(shop.url).password)
        sinks[key] = {"url": shop.url.replace(password, f"${{{key}_PASSWORD}}")}
    project.configure(name=name, models=MODELS, sinks=sinks)
    yield shops
    for shop in shops.values():
        shop.client.close()


@pytest.fixture(params=["Postgres", "Redis"])
def shop(shops, request):
    return shops[request.param]


def sync(project, shop):
    return sync_sink(load_config(project.config_file), type(shop).__name__)


def published(project, name="similar"):
    return {str(row["id"]): row["neighbors"] for row in pq.read_table(project.live / "main/topk" / name).to_pylist()}


def test_publishing_deleting_and_rolling_back_reach_both(project, shops):
    random = np.random.default_rng(0)
    rows = [{"user": user, "item": item} for user in range(30) for item in random.choice(AWKWARD, 3).tolist()]
    project.write("clicks.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    click = {"path": "clicks.jsonl", "src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
    topk = {"for_user": {"from": "user", "to": "item", "k": 4, "fallback": "popular", "explain": True}}
    topk["similar"] = {"from": "item", "to": "item", "k": 3}
    models = {"main": {"algorithm": "fastrp", "dim": 4, "topk": topk}}
    project.settings["sinks"]["Postgres"]["vectors"] = ["main.item"]
    project.configure(edges={"click": click}, models=models, id_type={"user": "int"})

    def check(*words):
        done = project.command(words[0], project.config_file, *words[1:])
        assert done.returncode == 0, done.stderr
        default = pq.read_table(project.live / "main/defaults/for_user.parquet")["neighbors"][0].as_py()
        for shop in shops.values():
            assert (shop.version(), shop.default("for_user"), shop.leftovers()) == (project.live.name, default, set())
            assert [shop.lists(name) for name in topk] == [published(project, name) for name in topk]
        return done.stdout

    check("run", "--date=2026-03-01")
    project.write("deleted.txt", "7\n")
    project.configure(delete={"user": {"path": "deleted.txt"}})
    check("run", "--date=2026-03-02")
    assert all("7" not in shop.lists("for_user") for shop in shops.values())
    assert "rows loaded" in check("rollback")
    assert "rows loaded" not in check("sync")

    model, database = graphmill.load(project.home), shops["Postgres"]
    stored = dict(database.ask("SELECT id, vector::real[] FROM shop.main_item_vectors"))
    assert np.array([stored[id] for id in model.ids("item")]) == pytest.approx(model.vectors("item"))
    [(scores, because)] = database.ask("SELECT scores, because FROM shop.main_for_user WHERE id = 3")
    assert scores == pytest.approx([score for _, score in model.get_list(3, "for_user")])
    assert because[0] in {row["item"] for row in rows if row["user"] == 3}
    everything = b"".join(path.read_bytes() for path in project.home.rglob("*") if path.is_file())
    assert not any(urlsplit(shop.url).password.encode() in everything for shop in shops.values())


def test_a_reader_sees_one_whole_version_during_the_switches(project, shop):
    publish_lists(project.home, "2026-03-01", 20_000, 2)
    sync(project, shop)
    ids, seen, stop = [f"node-{number}" for number in range(0, 20_000, 1000)], [], threading.Event()

    def read():
        while not stop.is_set():
            seen.append(tuple(shop.firsts(ids)))

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            for day in (2, 3):
                publish_lists(project.home, f"2026-03-0{day}", 20_000, 2)
                assert project.command("sync", project.config_file).returncode == 0
        finally:
            stop.set()
        reader.result()
    seen.append(tuple(shop.firsts(ids)))
    assert list(dict.fromkeys(seen)) == [(f"node-{day}",) * len(ids) for day in (1, 2, 3)]


def test_a_kill_in_mid_load_leaves_the_old_version_and_sync_catches_up(project, shop):
    project.configure(
        sinks={key: each for key, each in project.settings["sinks"].items() if key == type(shop).__name__}
    )
    first = publish_lists(project.home, "2026-03-01", 100, 2)
    sync(project, shop)
    before = shop.lists()
    publish_lists(project.home, "2026-03-02", 300_000, 5)
    with subprocess.Popen([sys.executable, "-m", "graphmill", "sync", project.config_file]) as process:
        while not shop.is_loading():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert (shop.version(), shop.lists()) == (first, before)
    third = publish_lists(project.home, "2026-03-03", 50, 2)
    sync(project, shop)
    assert (shop.version(), shop.lists(), shop.leftovers()) == (third, published(project), set())


def test_syncs_at_once_take_turns(project, shop):
    publish_lists(project.home, "2026-03-01", 5000, 2)
    with ThreadPoolExecutor(3) as pool:
        said = list(pool.map(lambda _: sync(project, shop), range(3)))
    assert (sum("rows loaded" in each for each in said), shop.lists()) == (1, published(project))


def test_one_that_is_down_fails_alone_and_is_caught_up(project, shops):
    version = publish_lists(project.home, "2026-03-01", 10)
    sink = project.settings["sinks"]["Postgres"]
    url, sink["url"] = sink["url"], f"postgresql://app:${{Postgres_PASSWORD}}@127.0.0.1:{free_ports(1)[0]}/shop"
    done = project.configure().command("sync", project.config_file)
    assert (done.returncode, shops["Redis"].version()) == (1, version)
    assert f"Version {version} is live, but sink Postgres" in done.stderr
    file = SinkState.file(Location(str(project.home)), "Postgres")
    assert "refused" in SinkState.read(file).error
    sink["url"] = url
    assert project.configure().command("sync", project.config_file).returncode == 0
    assert (SinkState.read(file).version, SinkState.read(file).error) == (version, None)


def test_postgres_keeps_grants_and_views_and_an_older_snapshot_finds_no_gap(project, shops):
    shop = shops["Postgres"]
    publish_lists(project.home, "2026-03-01", 10)
    sync(project, shop)
    shop.client.execute(f"CREATE VIEW {shop.name}.mine AS SELECT neighbors[1] AS first FROM {shop.name}.main_similar")
    shop.client.execute(f"GRANT SELECT ON {shop.name}.main_similar TO pg_monitor")
    with psycopg.connect(shop.url) as older:
        older.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        publish_lists(project.home, "2026-03-02", 10)
        sync(project, shop)
        assert older.execute(f"SELECT first FROM {shop.name}.mine").fetchall() == [("node-2",)] * 10
    assert shop.ask("SELECT has_table_privilege('pg_monitor', 'shop.main_similar', 'SELECT')") == [(True,)]


def test_postgres_gives_up_on_a_transaction_that_never_ends(project, shops, monkeypatch):
    shop, first = shops["Postgres"], publish_lists(project.home, "2026-03-01", 10)
    sync(project, shop)
    monkeypatch.setattr("graphmill.sinks.postgres.SWITCH_SECONDS", 1)
    publish_lists(project.home, "2026-03-02", 10)
    with psycopg.connect(shop.url) as holder:
        holder.execute(f"SELECT FROM {shop.name}.main_similar")
        with pytest.raises(GraphmillError, match="End that transaction"):
            sync(project, shop)
    assert (shop.version(), shop.leftovers()) == (first, set())


@pytest.mark.parametrize(
    "password", ["canary%zz", "canary@canary", "can/ary", "can?ary", "can#ary", "[canary", "canary"]
)
def test_no_error_shows_a_password(project, shop, monkeypatch, password):
    monkeypatch.setenv("WHOLE_URL", shop.url.replace(urlsplit(shop.url).password, password))
    config = load_config(project.configure(sinks={"sink": {"url": "${WHOLE_URL}"}}).config_file)
    with pytest.raises(GraphmillError) as caught, connected(config, "sink") as server:
        server.serving()
    assert not any(piece in str(caught.value) for piece in ("cana", "ary", "'can", '"can'))


@pytest.mark.parametrize(
    ("sink", "said"),
    [
        ({"url": "redis://cache", "lists": ["main.simlar"]}, 'Did you mean "main.similar"'),
        ({"url": "redis://cache", "lists": []}, "nothing to serve"),
        ({"url": "mysql://db"}, "must start with"),
        ({"url": "postgresql://db", "vectors": "main.node"}, 'publishes no "main.node"'),
        ({"url": "postgresql://app:canary@db"}, "holds a password"),
    ],
)
def test_a_mistake_is_named_before_any_run(project, sink, said):
    with pytest.raises(InputError, match=said) as caught:
        load_config(project.configure(models=MODELS, sinks={"sink": sink}).config_file)
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-random"])
def test_a_full_redis_is_not_switched_and_is_not_left_full(project, shops, policy):
    shop, first = shops["Redis"], publish_lists(project.home, "2026-03-01", 10)
    shop.client.flushall()
    sync(project, shop)
    publish_lists(project.home, "2026-03-02", 50_000)
    shop.client.config_set("maxmemory", shop.client.info()["used_memory"] + 4_000_000, "maxmemory-policy", policy)
    try:
        with pytest.raises(GraphmillError, match=r"memory for two versions"):
            sync(project, shop)
    finally:
        shop.client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")
    assert shop.version() in (first, None)
    assert policy != "noeviction" or (shop.version(), shop.is_loading()) == (first, False)


def test_postgres_keeps_its_readers_when_the_ids_change_their_type(project, shops):
    shop = shops["Postgres"]
    project.write("edges.csv", "1,2\n2,3\n")
    for day, id_type in ((1, "int"), (2, "string")):
        project.run(date=f"2026-03-0{day}", id_type=id_type)
        sync(project, shop)
        if day == 1:
            shop.client.execute(f"GRANT SELECT ON {shop.name}.main_similar TO PUBLIC")
    assert shop.lists() == published(project)
    assert shop.ask("SELECT has_table_privilege('pg_monitor', 'shop.main_similar', 'SELECT')") == [(True,)]
