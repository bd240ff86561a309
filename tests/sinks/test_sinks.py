"""What holds for both kinds of sink, on real servers."""

import json
import re
import secrets
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pyarrow.parquet as pq
import pytest
from benchmarks.serving import MODELS, publish_lists

import graphmill
from graphmill.cli.versions import rollback
from graphmill.config.loader import load_config
from graphmill.errors import GraphmillError, InputError
from graphmill.export.sinks.sync import connected
from graphmill.store.location import Location
from graphmill.store.sinks import SinkState
from s3_server import free_ports
from sink_readers import publish, published, set_sink, sync, versions_of

pytestmark = pytest.mark.slow

AWKWARD = ["it's", 'a"b', "back\\slash", "{x,y}", "NULL", "x:*", "é 日本", "'); DROP TABLE t; --", "%s"]


def test_publishing_deleting_and_rolling_back_reach_both(project, shops):
    random = np.random.default_rng(0)
    rows = [{"user": user, "item": item} for user in range(30) for item in random.choice(AWKWARD, 3).tolist()]
    project.write("clicks.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    click = {"path": "clicks.jsonl", "src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
    topk = {"for_user": {"from": "user", "to": "item", "k": 4, "fallback": "popular", "explain": True}}
    topk["similar"] = {"from": "item", "to": "item", "k": 3}
    models = {"main": {"algorithm": "fastrp", "dim": 4, "warm_start": False, "topk": topk}}  # which needs no Java
    project.settings["sinks"]["Postgres"]["vectors"] = ["main.item"]
    project.configure(edges={"click": click}, models=models, id_type={"user": "int"})
    project.configure(validation={"accept": ["placeholder_ids"]})  # an item is called NULL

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
    assert project.live.name == "2026-03-01.2"
    assert all("7" not in shop.lists("for_user") for shop in shops.values())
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


def test_a_kill_in_mid_load_leaves_the_old_version_and_sync_catches_up(project, shop, monkeypatch):
    monkeypatch.setattr("graphmill.export.sinks.redis_lock.LOCK_SECONDS", 0.5)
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


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("passwrd=canary", 'Did you mean "password"'),
        ("canary=1", "option 1 of its URL is unknown"),
        ("ssl_cert_reqs=canary", "option"),
        ("{timeout}=canary", "Check the value of"),
        ("{choice}=canary", "Check the value of"),
    ],
)
def test_a_bad_option_is_named_without_its_value(project, shop, monkeypatch, option, said):
    timeout, choice = ("socket_timeout", "encoding") if "redis" in shop.url else ("connect_timeout", "sslmode")
    monkeypatch.setenv("WHOLE_URL", f"{shop.url}?{option.format(timeout=timeout, choice=choice)}")
    set_sink(project, shop, url="${WHOLE_URL}")
    publish(project, 1, similar={"a": ["b"]})
    with pytest.raises(InputError, match=said) as caught:
        sync(project, shop)
    assert "canary" not in str(caught.value)


def test_a_very_long_id_is_served(project, shop):
    long = secrets.token_hex(5000)
    for day in (1, 2):
        publish(project, day, similar={long: [f"a{day}"], "a": [long]})
        sync(project, shop)
        assert shop.lists() == {long: [f"a{day}"], "a": [long]}


def test_a_wiped_workdir_replaces_the_same_version_name(project, shop):
    first = publish(project, 1, similar={"deleted": ["a"], "a": ["deleted"]})
    sync(project, shop)
    shutil.rmtree(project.home)
    assert publish(project, 1, similar={"a": ["b"]}) == first
    assert "1 rows loaded" in sync(project, shop)
    assert (shop.version(), shop.lists(), shop.leftovers()) == (first, {"a": ["b"]}, set())


def move_to(project, workdir):
    project.home = project.folder / workdir / project.home.name
    project.configure(workdir=workdir)


@pytest.mark.parametrize("is_copy", [False, True])
def test_another_workdir_is_stopped_until_it_takes_over(project, shop, is_copy):
    publish(project, 1, similar={"a": ["first"]})
    sync(project, shop)
    if is_copy:
        shutil.copytree(project.folder / "work", project.folder / "other")
    move_to(project, "other")
    publish(project, 2, similar={"a": ["second"]})
    with pytest.raises(InputError, match=r"from the workdir at \S+/work/shop") as caught:
        sync(project, shop)
    with pytest.raises(InputError, match="take_over"), connected(load_config(project.config_file), type(shop).__name__):
        pass  # which is what `graphmill check` does
    assert shop.lists() == {"a": ["first"]}

    set_sink(project, shop, take_over=re.search(r"take_over: (\S+)", str(caught.value))[1])
    sync(project, shop)
    set_sink(project, shop, take_over=None)
    assert ("already" in sync(project, shop), shop.lists()) == (True, {"a": ["second"]})
    move_to(project, "work")
    with pytest.raises(InputError, match=r"from the workdir at \S+/other/shop"):
        sync(project, shop)


def test_a_link_to_the_workdir_is_the_same_workdir(project, shop):
    publish(project, 1, similar={"a": ["b"]})
    sync(project, shop)
    (project.folder / "link").symlink_to("work")
    move_to(project, "link")
    assert "already" in sync(project, shop)


def test_two_machines_with_one_path_do_not_take_turns(project, shop):
    publish(project, 1, similar={"a": ["first"]})
    sync(project, shop)
    project.home.rename(project.folder / "on_the_first_machine")
    publish(project, 1, similar={"a": ["second"]})
    sync(project, shop)
    shutil.rmtree(project.home)
    (project.folder / "on_the_first_machine").rename(project.home)
    with pytest.raises(InputError, match="another workdir with the same path"):
        sync(project, shop)


def name_lists(project, *names):
    project.configure(models={"main": {"algorithm": "popular", "topk": {name: {} for name in names}}})


@pytest.mark.parametrize("is_named", [False, True])
def test_a_rollback_past_a_rename_stops_before_anything_is_dropped(project, shop, is_named):
    name = type(shop).__name__
    project.configure(sinks={name: project.settings["sinks"][name]})
    first = publish(project, 1, similar={"a": ["first"]})
    sync(project, shop)
    name_lists(project, "related")
    set_sink(project, shop, lists=["main.related"] if is_named else None)
    second = publish(project, 2, related={"a": ["second"]})
    sync(project, shop)

    truth = r"2026-03-01.1 has no main.related.*Its lists are: main.similar.\n.*allow_missing: \[main.related\]"
    with pytest.raises(InputError, match=truth):
        rollback(project.config_file)
    assert versions_of(project).live() == second
    versions_of(project).roll_back(first)
    for _ in range(2):  # a failure must not make it forget what the sink serves
        with pytest.raises(InputError, match=truth):
            sync(project, shop)
    assert (shop.version(), shop.lists("related")) == (second, {"a": ["second"]})

    set_sink(project, shop, allow_missing=["main.related"])
    assert f"{0 if is_named else 1} rows loaded. It has no main.related" in sync(project, shop)
    assert (shop.version(), shop.lists("related")) == (first, {})
    name_lists(project, "similar")
    set_sink(project, shop, lists=None, allow_missing=[])
    sync(project, shop)
    assert (shop.lists(), shop.leftovers()) == ({"a": ["first"]}, set())


def test_a_list_that_no_version_has_yet_holds_nothing_up(project, shop):
    publish(project, 1, similar={"a": ["first"]})
    sync(project, shop)
    publish(project, 2, similar={"a": ["second"]})
    name_lists(project, "similar", "added")
    assert "1 rows loaded. It has no main.added" in sync(project, shop)
    assert shop.lists() == {"a": ["second"]}
