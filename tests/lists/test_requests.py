"""Every kind of rule in the published lists of several algorithms, and the same lists at request time."""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import graphmill
from graphmill.cli.main import app
from graphmill.errors import InputError
from graphmill.store import chunks, mapped
from graphmill.store.list_rules import ListRules
from graphmill.store.location import Location
from project import Project
from ruled_shop import ENDS, FOR_USER, NUM_ITEMS, NUM_USERS, clicks, open_shop, published, row_of

pytestmark = pytest.mark.slow

WHERE = {"in_stock": True, "kind": {"not": "fee"}, "price": {"max": 78}}
STEERING = {
    "boost": [{"where": {"promoted": True}, "by": 50}, {"where": {"tags": "wool"}, "by": 0.5}],
    "pin": ["i1", "i2"],
}
LISTS = {
    "home": FOR_USER | {"where": WHERE, "max_per": {"brand": 2}, "fallback": "popular"},
    "pushed": FOR_USER | STEERING | {"where": WHERE, "explain": True, "new_items": 0.2},
    "again": {"from": "user", "to": "item", "k": 50, "only": ["click"]},
    "mail": {"from": "item", "to": "user", "k": 8, "max_lists": 2, "exclude": ["click"]},
    "similar": {"from": "item", "to": "item", "k": 4, "same": ["tags"], "where": WHERE},
}
ALGORITHMS = {
    "blend": {"members": ["deepwalk"]},
    "item_knn": {},
    "ease": {},
    "popular": {},
    "deepwalk": {"dim": 16},
}
PERSONAL = [name for name in ALGORITHMS if name != "popular"]
ALLOWED = {f"i{item}" for item in range(1, 78) if item % 5 != 2}
HISTORIES = defaultdict(set)
for _user, _item in clicks():
    HISTORIES[_user].add(_item)


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    models = {name: {"algorithm": name, "topk": LISTS, **settings} for name, settings in ALGORITHMS.items()}
    project = open_shop(Project(tmp_path_factory.mktemp("shop"), spark), models, export={"shards": 3})
    project.write("votes.csv", "user,item,vote\nu0,i76,down\nu0,i1,down\n")
    project.write("deleted.csv", "id\n")
    votes = {"path": "votes.csv", "event": "vote", "event_weights": {"down": -1}, "learn": False, **ENDS}
    deleted = {kind: {"path": "deleted.csv", "id": "id"} for kind in ("user", "item")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "MAX_CHUNK_ROWS", 30)  # so that each shard has some of each list
        project.run(edges=project.settings["edges"] | {"vote": votes}, evaluate={"holdout": "click"}, delete=deleted)
    return project


def ids(entries):
    return [item for item, _ in entries]


def tastes(entries):
    return [int(item[1:]) % 4 for item in ids(entries)]


def tags(item):
    return set(row_of(int(item[1:]))["tags"].split("|"))


@pytest.mark.parametrize("model", ALGORITHMS)
def test_the_published_lists_keep_every_rule(shop, model):
    for user, row in published(shop, model, "home").items():
        assert len(set(row["neighbors"]) & ALLOWED - HISTORIES[user]) == 6
        assert max(Counter(row_of(int(item[1:]))["brand"].lower() for item in row["neighbors"]).values()) <= 2
    for user, row in published(shop, model, "pushed").items():
        is_pinned = "i1" not in HISTORIES[user] and user != "u0"  # i2 is out of stock
        assert (row["neighbors"][:1] == ["i1"]) == is_pinned
        assert set(row["neighbors"]) <= ALLOWED
        for item, rule in list(zip(row["neighbors"], row["rule"], strict=True))[is_pinned:]:
            assert rule == ("boosted" if int(item[1:]) >= 72 else "buried" if "wool" in tags(item) else None)
        assert not is_pinned or (row["rule"][0], row["because"][0]) == ("pinned", None)
    again = {user: set(row["neighbors"]) for user, row in published(shop, model, "again").items()}
    assert again == HISTORIES | {"u0": HISTORIES["u0"] - {"i76"}}
    mail = published(shop, model, "mail")
    assert max(Counter(user for row in mail.values() for user in row["neighbors"]).values()) == 2
    assert not any(item in HISTORIES[user] for item, row in mail.items() for user in row["neighbors"])
    for item, row in published(shop, model, "similar").items():
        assert all(tags(item) & tags(other) and other in ALLOWED for other in row["neighbors"])


@pytest.mark.parametrize("model", PERSONAL)
def test_a_boost_lifts_items_that_were_far_down_and_the_report_says_what_it_costs(shop, model):
    plain, pushed = (
        sum(int(item[1:]) >= 72 for row in published(shop, model, name).values() for item in row["neighbors"])
        for name in ("home", "pushed")
    )
    assert pushed > 1.5 * plain
    measured = json.loads((shop.live / model / "metrics.json").read_text())["evaluation"]["metrics"]["lists"]
    assert measured["pushed"]["without_rules"]["ndcg"] > measured["pushed"]["model"]["ndcg"]
    assert "again" not in measured
    report = (shop.live / "report.html").read_text()
    assert "without its rules" in report
    assert "List mail under max_lists" in report


@pytest.mark.parametrize("name", LISTS)
@pytest.mark.parametrize("model", ALGORITHMS)
def test_an_unchanged_history_gets_the_published_list(shop, model, name, monkeypatch):
    monkeypatch.setattr(mapped, "_MIN_RANGED_BYTES", 0)
    reader, rows = graphmill.load(shop.home, model), published(shop, model, name)
    owners = list(rows)[::9]
    one_by_one = [reader.recommend([[]], users=[owner], name=name)[0] for owner in owners]
    for lists in (one_by_one, reader.recommend([[]] * len(owners), users=owners, name=name)):
        for owner, entries in zip(owners, lists, strict=True):
            assert ids(entries) == rows[owner]["neighbors"]
            assert [score for _, score in entries] == pytest.approx(rows[owner]["scores"], rel=1e-3, abs=1e-6)
    if name == "similar":
        assert [ids(reader.similar(owner, "item", 4)) for owner in owners] == [
            rows[owner]["neighbors"] for owner in owners
        ]


@pytest.mark.parametrize("name", ["home", "similar"])
@pytest.mark.parametrize("model", PERSONAL)
def test_a_cart_that_the_run_never_saw_gets_its_own_taste_under_the_rules(shop, model, name):
    carts = [[f"i{taste + 4}", "unknown", f"i{taste + 8}"] for taste in range(4)]
    lists = graphmill.load(shop.home, model).recommend(carts, 3, name=name)
    for taste, entries in enumerate(lists):
        assert tastes(entries) == [taste] * 3
        assert set(ids(entries)) <= ALLOWED - set(carts[taste])


@pytest.mark.parametrize("model", PERSONAL)
def test_new_clicks_follow_a_known_users_history(shop, model):
    reader, clicked = graphmill.load(shop.home, model), [f"i{1 + 4 * number}" for number in range(10)]
    [entries] = reader.recommend([clicked], 12, users=["u4"], name="home")
    assert set(tastes(entries)) >= {0, 1}
    assert not set(ids(entries)) & {*HISTORIES["u4"], *clicked}
    [again] = reader.recommend([["i5"]], users=["u4"], name="again")
    assert set(ids(again)) == HISTORIES["u4"] | {"i5"}


def test_an_unknown_user_gets_the_default_list(shop):
    reader = graphmill.load(shop.home, "blend")
    for name in ("home", "pushed"):
        assert reader.recommend([["unknown"]], users=["nobody"], name=name) == [reader.get_list("nobody", name)]
    assert reader.recommend([[]], users=["nobody"], name="again") == [reader.get_list("nobody", "again")] == [[]]


@pytest.mark.parametrize("model", PERSONAL)
def test_rank_orders_a_page_without_what_the_rules_forbid(shop, model):
    reader, own = graphmill.load(shop.home, model), min(HISTORIES["u0"])
    liked = min({item for item in ALLOWED if int(item[1:]) % 4 == 0} - HISTORIES["u0"] - {"i76"})
    page = ["i3", "unknown", "i2", own, liked, "i76", "i3"]  # out of stock, already clicked, disliked, and twice
    assert ids(reader.rank("u0", page, name="home")) == [liked, "i3"]
    free = ids(reader.rank("u0", page, name="home", rules=False))
    assert (sorted(free), free[-1]) == (sorted(set(page)), "unknown")
    assert ids(reader.rank(None, [liked, "i3"], history=["i7", "i11"], name="home")) == ["i3", liked]
    assert reader.rank("u0", [], name="home") == []


def test_rules_can_be_turned_off(shop):
    reader = graphmill.load(shop.home, "item_knn")
    assert set(ids(reader.similar("i6", "item", NUM_ITEMS, rules=False))) - ALLOWED
    assert set(ids(reader.recommend([["i6", "i10"]], NUM_ITEMS, rules=False)[0])) - ALLOWED > {"i2"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "several lists that fit.*home, pushed, again"),
        ({"name": "hom"}, 'Did you mean "home"'),
        ({"name": "home", "users": "u1"}, r"Write \['u1'\]"),
        ({"name": "home", "users": ["u1", "u2"]}, "2 users and 1 histories"),
    ],
)
def test_an_unclear_request_is_explained(shop, arguments, said):
    with pytest.raises(InputError, match=said):
        graphmill.load(shop.home, "blend").recommend([["i1"]], **arguments)


def test_threads_share_a_reader_from_its_first_request_on(shop):
    def answer(reader, user):
        return reader.recommend([[f"i{user % NUM_ITEMS}"]], users=[f"u{user}"], name=("home", "pushed")[user % 2])

    shared, alone, users = (
        graphmill.load(shop.home, "blend"),
        graphmill.load(shop.home, "blend"),
        range(0, NUM_USERS, 5),
    )
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda user: answer(shared, user), users)) == [answer(alone, user) for user in users]


def test_a_request_imports_nothing_heavy(shop):
    program = (
        "import sys, graphmill; model = graphmill.load(sys.argv[1], 'blend')\n"
        "assert model.recommend([['i1']], users=['u1'], name='home')[0] and model.rank('u1', ['i3'], name='home')\n"
        "print({'torch', 'pyspark', 'numba', 'sklearn'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program, shop.home], text=True) == "set()\n"


def test_the_commands_keep_the_rules(shop):
    def call(*arguments):
        done = CliRunner().invoke(app, [arguments[0], str(shop.config_file), *arguments[1:]], catch_exceptions=False)
        return done.stdout

    shop.write("carts.txt", "i6 i10\n")
    out = shop.folder / "carts.parquet"
    for flags, is_kept in (([], True), (["--no-rules"], False)):
        call("recommend", "--sessions", str(shop.folder / "carts.txt"), "--out", str(out), "--list", "home", *flags)
        assert (set(pq.read_table(out)["neighbors"][0].as_py()) <= ALLOWED) == is_kept
        lines = call("similar", "i6", "-k", "30", *flags).splitlines()
        assert ({line.split()[1] for line in lines} <= ALLOWED) == is_kept
        assert "blue thing" in lines[0]


def test_after_a_deletion_no_request_gives_the_id_and_the_rules_keep_nothing_of_it(shop):
    """It changes the shop, and so comes last."""
    owner = graphmill.load(shop.home, "blend").ids("user").index("u4")
    shop.write("deleted.csv", "id\nu4\ni1\n")
    assert shop.command("forget", "job.yaml").returncode == 0
    for model in ALGORITHMS:
        reader = graphmill.load(shop.home, model)
        for name in ("home", "pushed", "again"):
            [entries] = reader.recommend([[]], NUM_ITEMS, users=["u5"], name=name)
            assert entries
            assert not {"i1", None} & set(ids(entries))
        assert reader.recommend([[]], users=["u4"], name="again") == [[]]
        assert set(ids(reader.recommend([[]], users=["u8"], name="again")[0])) == HISTORIES["u8"]
    folder = Location(str(shop.live))
    arrays = mapped.open_weights(folder, ListRules.read(folder / ListRules.path("blend", "home")).arrays, ())
    assert np.flatnonzero(np.diff(arrays["banned"].indptr) == 0).tolist() == [owner]
    assert all(len(row["rule"]) == len(row["neighbors"]) for row in published(shop, "blend", "pushed").values())
