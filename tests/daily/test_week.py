"""A synthetic shop goes through a week in which most things go wrong. Each day builds on the one before."""

import datetime as dt
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
import shop_data

import graphmill
from graphmill.errors import InputError
from graphmill.ingest.partitions import missing_inputs
from graphmill.runner.runner import Runner
from graphmill.runner.stages import steps_of
from graphmill.store.parts import normalize
from project import Project

pytestmark = pytest.mark.slow

MON, TUE, WED, THU, FRI, SAT, SUN = (dt.date(2026, 3, 2) + dt.timedelta(day) for day in range(7))
SETTINGS = {
    "window_days": 3,
    "wait": {"marker": "_SUCCESS"},
    "edges": {
        "click": {
            "path": "logs/dt={date}/",
            "src": "user_id",
            "dst": "sku",
            "src_type": "user",
            "dst_type": "item",
            "time": "ts",
            "event": "event",
            "event_weights": {"view": 1, "cart": 2, "buy": 4},
            "half_life_days": 7,
        }
    },
    "delete": {"user": {"path": "forget.txt"}},
    "validation": {"max_volume_change": 0.4},
    "evaluate": {"holdout": "click", "min_cases": 100},
    "retention": {"versions": 4},
    "export": {"shards": 2},
    "models": {
        "main": {
            "algorithm": "deepwalk",
            "dim": 32,
            "warm_start": True,
            "carry_days": 2,
            "topk": {"for_user": {"from": "user", "to": "item", "k": 10, "exclude": "click"}},
        }
    },
    "propagate": [{"template": "users.j2", "output": "users.txt"}],
}


class Shop(Project):
    def deliver(self, day, change=lambda clicks: clicks):
        rows = [shop_data.Click._fields, *change(shop_data.clicks(day))]
        self.write(f"logs/dt={day}/clicks.csv", "".join(",".join(row) + "\n" for row in rows))
        self.write(f"logs/dt={day}/_SUCCESS", "")

    def day(self, day, **options):
        return self.run(date=str(day), **options)

    def read(self, name, version=None):
        return json.loads(((self.home / "versions" / version if version else self.live) / name).read_text())

    def users(self, version=None):
        table = graphmill.load(self.home / "versions" / version if version else self.home).table("user")
        return {row["id"]: row for row in table.to_pylist()}


def clicked(*days):
    return {(click.user_id, click.sku) for day in days for click in shop_data.clicks(day)}


def shuffled(clicks):
    skus = [click.sku for click in clicks]
    random.Random(0).shuffle(skus)
    return [click._replace(sku=sku) for click, sku in zip(clicks, skus, strict=True)]


def monday_starts_cold(shop):
    shop.deliver(MON - dt.timedelta(1))
    shop.deliver(MON)
    shop.day(MON)
    stats, links = shop.read("stats.json"), shop.read("main/metrics.json")["evaluation"]["metrics"]["links"]
    assert shop.read("manifest.json")["parent"] is None
    assert stats["missing_days"] == {"click": [str(MON - dt.timedelta(2))]}
    rows_by_status = {**stats["rows"]}
    assert rows_by_status.pop("read") == sum(rows_by_status.values()) + stats["num_edges"]
    assert 0.01 < links["cases"] / stats["num_edges"] <= 0.05
    assert rows_by_status["held_out"] == 0  # after the refit
    assert shop.users().keys() == {user for user, _ in clicked(MON - dt.timedelta(1), MON)}
    assert links["popularity"]["matched_auc"] == 0.5
    assert links["model"]["recall"] > 2 * links["popularity"]["recall"]


def tuesday_starts_warm_with_new_users(shop):
    before, cold_pairs = shop.users(), shop.read("main/metrics.json")["pairs"]
    shop.deliver(TUE)
    shop.day(TUE, train={"processes": 2})
    shop.configure(train={})
    after, metrics = shop.users(), shop.read("main/metrics.json")
    assert shop.read("manifest.json")["parent"] == f"{MON}.1"
    assert len(after.keys() - before.keys()) > 100
    old, new = (normalize(np.array([users[each]["vector"] for each in before])) for users in (before, after))
    assert np.median((old * new).sum(1)) == pytest.approx(metrics["drift"]["user"]["median_cosine"], abs=0.01)
    assert metrics["drift"]["user"]["median_cosine"] > 0.9
    assert metrics["pairs"] < 0.45 * cold_pairs
    links = metrics["evaluation"]["metrics"]["links"]
    assert min(links["model"]["recall"], links["previous"]["recall"]) > 2 * links["popularity"]["recall"]
    lists, seen = pq.read_table(shop.live / "main/topk/for_user").to_pylist(), clicked(MON - dt.timedelta(1), MON, TUE)
    assert {len(row["neighbors"]) for row in lists} == {10}
    assert not any((row["id"], sku) in seen for row in lists for sku in row["neighbors"])


def wednesday_is_late_and_two_users_are_forgotten(shop):
    config, before = shop.start(str(TUE)).config, shop.users()
    assert len(missing_inputs(config, WED)) == 2
    shop.deliver(WED)
    (shop.folder / f"logs/dt={WED}/_SUCCESS").unlink()
    with pytest.raises(InputError, match="_SUCCESS is missing"):
        shop.day(WED)
    shop.deliver(WED)
    assert missing_inputs(config, WED) == []

    active = {user for user, _ in clicked(MON, TUE, WED)}
    departed = sorted(before.keys() - active)
    forgotten = {departed.pop(), min(active & before.keys())}
    shop.write("forget.txt", "user_id\n" + "".join(f"{user}\n" for user in forgotten))
    shop.day(WED)
    after = shop.users()
    assert all(after[user] == {**before[user], "status": "carried"} for user in departed)
    assert len(departed) > 50
    for table in (pq.read_table(path) for path in shop.live.glob("**/*.parquet")):
        assert not forgotten & set(table["id"].to_pylist())
    assert shop.read("stats.json")["dropped_by_reason"]["deleted"] > 0
    return departed


def thursday_is_half_empty(shop):
    shop.deliver(THU, lambda clicks: clicks[: len(clicks) // 2])
    with pytest.raises(InputError, match=r"(?s)a change of -\d\d%.*max_volume_change") as caught:
        shop.day(THU)
    assert shop.live.name == f"{WED}.1"
    assert "max_volume_change" in shop.start(str(THU)).report_file.read().decode()
    assert str(caught.value).endswith("report.html")
    shop.day(THU, accept_volume="the shop was closed")
    assert shop.read("manifest.json")["volume_accepted"] == "the shop was closed"


def friday_runs_beside_a_backfill(shop, departed):
    shop.deliver(FRI)
    shop.deliver(TUE, lambda clicks: clicks[1:])
    friday, backfill = shop.day(FRI, until="walks"), shop.day(TUE, until="walks")

    def finish(run):
        with Runner(run, spark=shop.spark) as runner:
            return [runner.execute(step) for step in steps_of(run)]

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(finish, (friday, backfill)))
    assert shop.live.name == f"{FRI}.1"
    assert shop.read("manifest.json", f"{TUE}.2")["parent"] == f"{MON}.1"
    assert (
        shop.read("stats.json", f"{TUE}.2")["rows"]["read"] == shop.read("stats.json", f"{TUE}.1")["rows"]["read"] - 1
    )
    # These were last in the graph on Tuesday, and are carried for two days.
    gone = set(departed) - {user for user, _ in clicked(THU, FRI)}
    assert gone <= shop.users(f"{THU}.1").keys()
    assert not gone & shop.users().keys()


def saturday_has_a_bad_model(shop):
    for day in (THU, FRI, SAT):
        shop.deliver(day, shuffled)
    with pytest.raises(InputError, match=r"(?s)did not pass its gate.*matched_auc is 0\.[45]"):
        shop.day(SAT)
    assert shop.live.name == f"{FRI}.1"
    for day in (THU, FRI, SAT):
        shop.deliver(day)


def sunday_follows_a_rollback(shop):
    count = (shop.folder / "users.txt").read_text()
    assert shop.command("rollback", "job.yaml").stdout == f"{THU}.1 is live.\n"
    assert (shop.folder / "users.txt").read_text() == str(shop.read("stats.json")["nodes"]["user"]["count"]) != count
    shop.deliver(SUN)
    shop.day(SUN)
    assert shop.read("manifest.json")["parent"] == f"{THU}.1"
    assert shop.read("main/metrics.json")["evaluation"]["metrics"]["links"]["previous_version"] == f"{THU}.1"

    listed = [line.split() for line in shop.command("versions", "job.yaml").stdout.splitlines()[1:]]
    assert [(row[0], " ".join(row[6:])) for row in listed] == [
        (f"{SUN}.1", "live"),
        (f"{FRI}.1", "rolled back"),
        (f"{THU}.1", ""),
        (f"{WED}.1", ""),
        (f"{TUE}.2", ""),
        (f"{TUE}.1", "pinned"),
    ]
    assert {folder.name for folder in (shop.home / "versions").iterdir()} == {row[0] for row in listed}
    # Saturday's are kept, since that run may yet be taken up again.
    assert len(list(shop.home.glob("stages/walks-*"))) <= 2 * 3  # for the gate and for the refit
    assert shop.command("verify", "job.yaml").returncode == 0
    part = next(shop.home.glob(f"versions/{WED}.1/main/embeddings/item/*"))
    part.write_bytes(part.read_bytes()[:-1] + b"!")
    for command in (("verify", "--version"), ("rollback", "--to")):
        done = shop.command(command[0], "job.yaml", command[1], f"{WED}.1")
        assert (done.returncode, str(part) in done.stderr) == (2, True)
    assert shop.live.name == f"{SUN}.1"


@pytest.mark.timeout(1200)
def test_a_week(tmp_path, spark):
    shop = Shop(tmp_path, spark).configure(**SETTINGS)
    shop.write("forget.txt", "")
    shop.write("users.j2", "{{ nodes.user.count }}")
    monday_starts_cold(shop)
    tuesday_starts_warm_with_new_users(shop)
    assert shop.command("versions", "job.yaml", "--pin", f"{TUE}.1").returncode == 0
    departed = wednesday_is_late_and_two_users_are_forgotten(shop)
    thursday_is_half_empty(shop)
    friday_runs_beside_a_backfill(shop, departed)
    saturday_has_a_bad_model(shop)
    sunday_follows_a_rollback(shop)
