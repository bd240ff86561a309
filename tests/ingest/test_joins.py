"""Tables that do not match the log. `check` applies the rules of a run, so these need no Spark."""

import datetime as dt
import uuid

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmill.config.loader import load_config
from graphmill.errors import InputError
from graphmill.ingest.spelling import IdSet, spelling_hashes
from graphmill.runner.preflight.input_size import measure_input
from project import DATE

UUID = "7d1e2f3a-0b1c-4d5e-8f90-a1b2c3d4e5f6"
CLICK = {"path": "log", "src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
IN_STOCK = {"algorithm": "popular", "topk": {"a": {"from": "user", "to": "item", "where": {"stock": "yes"}}}}


@pytest.fixture
def stops(project):
    def look(items, users=("u1", "u2"), catalogue=None, deleted=None, **settings):
        rows = (f"{users[n % len(users)]},{items[n % len(items)]}\n" for n in range(max(len(items), len(users))))
        project.write("log/monday.csv", "user,item\n" + "".join(rows))
        if catalogue:
            project.write("items.csv", "sku,stock\n" + "".join(f"{each},yes\n" for each in catalogue))
            settings = {"nodes": {"item": {"path": "items.csv", "id": "sku"}}} | settings
        if deleted:
            project.write("gone.txt", "\n".join(deleted))
            settings["delete"] = {"user": {"path": "gone.txt", "format": "lines"}}
        project.configure(edges={"click": CLICK}, **settings)
        return "\n".join(measure_input(load_config(project.config_file), dt.date.fromisoformat(DATE)).failures)

    return look


def ids(form, stop=60, start=0):
    return [form.format(number) for number in range(start, stop)]


@pytest.mark.parametrize(
    ("log", "catalogue"),
    [
        (ids("a-{}"), ids("A-{}")),
        (ids("12{:03}"), ids("12{:03}.0")),
        (ids("{:05}"), ids("{}")),
        (ids("caf\u00e9{}"), ids("cafe\u0301{}")),
        ([str(uuid.UUID(int=n << 90)) for n in range(1, 9)], [uuid.UUID(int=n << 90).hex for n in range(1, 9)]),
        (ids("a{}", 30_000), ids("a{}", 24_000) + ids("A{}", 60_000, 24_000)),  # past the size of a sample
    ],
)
def test_a_catalogue_in_another_spelling_stops_the_run(stops, log, catalogue):
    said = stops(log, catalogue=catalogue)
    assert "nodes.item spells" in said
    assert all(words in said for words in ("items.csv", "monday.csv", "unmatched_ids"))


def test_a_table_with_other_ids_stops_the_run_where_its_columns_are_used(stops):
    assert stops(ids("{}"), catalogue=ids("sku{}")) == ""
    assert "no IDs in common" in stops(ids("{}"), catalogue=ids("sku{}"), models={"main": IN_STOCK})
    assert "few IDs in common" in stops(ids("{}", 100), catalogue=ids("{}", 200, 97))
    assert stops(ids("{}"), catalogue=ids("sku{}"), validation={"accept": "unmatched_ids"}) == ""
    features = {"item": {"path": "items.csv", "id": "sku", "slots": ["stock"]}}
    said = stops(
        ids("{}"), catalogue=ids("x{}"), nodes={}, features=features, validation={}, models={"a": {"algorithm": "gin"}}
    )
    assert "features.item and the log have no IDs in common" in said


@pytest.mark.parametrize(
    "catalogue",
    [ids("a{}", 5), ids("a{}", 50_000), ids("a{}", 900, 100), [*ids("a{}", 199), "A199"]],
    ids=["a few", "mostly unsold", "half of the log", "one stray"],
)
def test_an_ordinary_catalogue_passes(stops, catalogue):
    assert stops(ids("a{}", 200), catalogue=catalogue, models={"main": IN_STOCK}) == ""


def test_a_day_in_capitals_stops_the_run_and_a_few_twins_do_not(stops, project):
    assert stops(ids("a{}", 400) + ids("A{}", 12)) == ""
    project.write("log/tuesday.csv", "user,item\n" + "".join(f"u1,{each}\n" for each in ids("A{}")))
    said = stops(ids("a{}", 400))
    assert all(words in said for words in ("tuesday.csv", "monday.csv", "two_spellings"))


def test_codes_in_mixed_case_are_different_ids(stops):
    assert stops(ids("aB{}q") + ids("aB{}Q")) == ""


def test_padded_users_may_share_a_type_with_plain_items(project):
    project.write("edges.csv", "".join(f"{each:05},{each + 1}\n" for each in range(60)))
    assert measure_input(load_config(project.configure().config_file), dt.date.fromisoformat(DATE)).failures == []


def test_labels_in_another_spelling_stop_the_run(project):
    project.write("edges.csv", "".join(f"n{each},n{each + 1}\n" for each in range(30)))
    project.write("labels.csv", "".join(f"{'nN'[each % 2]}{each},{each % 3}\n" for each in range(30)))
    with pytest.raises(InputError, match="labels spells 50% of its nodes differently"):
        project.run(labels={"path": "labels.csv"}, models={"main": {"algorithm": "fastrp", "dim": 4}})


@pytest.mark.parametrize(
    ("user", "listed"),
    [
        (UUID, UUID.upper()),
        (UUID, f"{{{UUID}}}"),
        (UUID, UUID.replace("-", "")),
        ("12003", "+12003"),
        ("12003", "12,003"),
        ("12003", "12003.0"),
        ("12003.0", "12003"),
        ("1.2003e+04", "12003"),
        ("00123", "123"),
        ("ann", "b'ann'"),
        ("<ann@example.org>", "ann@example.org"),
        ("Zo\u00eb", "zoe\u0308"),
        ("u7", "\uff55\uff17"),
    ],
)
def test_a_deleted_id_in_another_spelling_stops_the_run_until_both_are_listed(stops, user, listed):
    said = stops(["a"], ["u1", user], deleted=[listed])
    assert f'monday.csv line 3: "{user}" would be published' in said
    assert listed in said
    assert stops(["a"], ["u1", user], deleted=[listed, user]) == ""


def test_a_delete_list_of_another_kind_of_id_stops_the_run(stops):
    assert "would delete nothing" in stops(["a"], ids("{}"), deleted=ids("customer-{}", 5))
    assert "would delete nothing" in stops(["a"], ids("{}"), deleted=ids("{}@example.org", 5))
    assert stops(["a"], ids("{}"), deleted=["user_id", *ids("{}", 110, 100)]) == ""
    assert stops(["a"], ids("{}"), deleted=["guest", "ann@example.org", "1.20", "120"]) == ""
    assert stops(["a"], ids("{}"), deleted=ids("{}.0", 110, 100), id_type={"user": "int"}) == ""


@given(st.lists(st.text(max_size=6)), st.lists(st.text("aA0.+-1 e", max_size=6)))
def test_a_listed_id_is_always_found_as_itself(listed, others):
    batch = pa.array(others + listed, pa.string())
    found = IdSet(pa.array(listed + others[::2], pa.string())).find(batch, spelling_hashes(batch))
    assert {each for each, spelling in found.items() if each == spelling} == {*listed, *others[::2]}
