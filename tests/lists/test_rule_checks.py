"""Which rules stop a run before it trains, and which only warn."""

import datetime as dt

import pytest

from graphmill.config.loader import load_config
from graphmill.errors import InputError
from graphmill.runner.preflight.input_size import measure_input
from ruled_shop import FOR_USER, open_shop, published, write_catalog

NO_BAGS = {"nodes": {"item": {"path": "catalog.csv", "id": "sku"}}}
PROMOTED = {"boost": [{"where": {"promoted": True}, "by": 100}]}


def shop_with(project, rules, **settings):
    return open_shop(project, {"main": {"algorithm": "item_knn", "topk": {"top": FOR_USER | rules}}}, **settings)


def check(project):
    measure_input(load_config(project.config_file), dt.date(2026, 3, 5))


@pytest.mark.parametrize(
    ("rules", "settings", "said"),
    [
        ({"where": {"brand": "Acme"}}, {}, "every list would be empty.*\n.*no item has 'Acme'.*'Embergap'"),
        (
            {"where": {"price": {"min": 70}, "kind": "fee"}},
            {},
            "price is at least 70 and kind is fee|kind is fee and price",
        ),
        ({"where": {"brand": ["Fokal", "Tarnbi"]}}, {}, "Did you mean 'Tarnby'"),
        ({"where": {"kind": {"not": "fees"}}}, {}, "'fees' does not match 'Fee'"),
        ({"where": {"kind": {"not": "postage"}}}, {}, "no item has 'postage'"),
        ({"where": {"brand": {"min": 1}}}, {}, "line 2: 'Pinewick' is no number"),
        ({"where": {"tags": "red"}}, NO_BAGS, r"'red\|wool' is taken for one value.*nodes.item.bags: \[tags\]"),
        ({"max_per": {"tags": 2}}, NO_BAGS, "bags"),
        ({"from": "item", "exclude": [], "same": "tags"}, NO_BAGS, "bags"),
        ({"boost": [{"where": {"price": {"min": 500}}, "by": 2}]}, {}, "boost.0.where: no item meets"),
    ],
    ids=str,
)
def test_a_rule_that_matches_nothing_or_nearly_matches_is_refused(project, rules, settings, said):
    with pytest.raises(InputError, match=said):
        check(shop_with(project, rules, **settings))


@pytest.mark.parametrize(
    ("rules", "change", "said"),
    [
        ({"where": {"in_stock": True}}, lambda row: {"in_stock": int(row["price"])}, "Use min: 1"),
        (
            {"where": {"brand": "Pinewick"}},
            lambda row: {"brand": "Pine-wick"} if row["sku"] == "i3" else {},
            "'Pine-wick'",
        ),
        ({"where": {"price": {"max": 9}}}, lambda row: {"price": "POA"} if row["sku"] == "i3" else {}, "line 5: 'POA'"),
    ],
)
def test_a_column_that_the_rule_only_partly_understands_is_refused_until_that_is_accepted(project, rules, change, said):
    write_catalog(shop_with(project, rules), change)
    with pytest.raises(InputError, match=said):
        check(project)
    check(project.configure(validation={"accept": "unmatched_rules"}))


def test_ordinary_rules_and_names_with_commas_pass(project):
    rules = {"where": {"kind": {"not": ["fee", "postage"]}, "promoted": {"not": True}}, "max_per": {"brand": 1}}
    write_catalog(shop_with(project, rules), lambda row: {"promoted": "no", "brand": f"{row['brand']}, Inc."})
    project.run()
    assert not any("i0" in row["neighbors"] for row in published(project, "main", "top").values())


@pytest.mark.parametrize(
    ("rules", "said"), [({"pin": ["i1", "gift"]}, "no item has the ID 'gift'"), ({"where": {"kind": "x"}}, "empty")]
)
def test_the_run_stops_before_it_trains(project, rules, said):
    with pytest.raises(InputError, match=said):
        shop_with(project, rules).run()
    assert not list(project.home.glob("stages/train-*"))


def test_the_start_and_the_end_of_a_promotion_stop_no_run_and_a_new_spelling_does(project, caplog):
    shop_with(project, PROMOTED | {"where": {"kind": {"not": "fee"}}}, evaluate={"holdout": "click", "fraction": 0.2})
    for day, is_promoted in enumerate([lambda sku: sku == "i79", lambda sku: sku >= "i5", lambda sku: False], 1):
        write_catalog(project, lambda row, is_promoted=is_promoted: {"promoted": is_promoted(row["sku"])})
        project.run(date=f"2026-03-0{day}")
    assert "boost.0.where.promoted: no item has 'true'" in caplog.text
    write_catalog(project, lambda row: {"kind": row["kind"].replace("Fee", "Fees")})
    with pytest.raises(InputError, match="'fee' does not match 'Fees'"):
        project.run(date="2026-03-04")


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ({"only": "click"}, "both only and exclude"),
        ({"only": "clicks"}, 'only has "clicks", which is no relation'),
        ({"max_lists": 2, "new_items": 0.1}, "Remove one of the two"),
        ({"where": {"price": {"mx": 1}}}, 'where.price.mx: unknown key. Did you mean "max"'),
        ({"boost": [{"where": {"kind": "fee"}, "by": 0}]}, "boost.0.by"),
    ],
    ids=str,
)
def test_rules_that_contradict_each_other_are_refused_with_the_config(project, rules, said):
    with pytest.raises(InputError, match=said):
        load_config(shop_with(project, rules).config_file)


def test_commas_in_names_and_numbers_stop_no_live_rule(project):
    shop_with(project, {"max_per": {"brand": 2, "kind": 3}, "where": {"kind": [41, 42]}})
    sizes = ["41", "41,5", "42", "42,5"]

    def run(date, authors):
        write_catalog(
            project, lambda row: {"brand": authors[int(row["price"]) % 2], "kind": sizes[int(row["price"]) % 4]}
        )
        return project.run(date=date).published_version()

    assert run("2026-03-01", ["Smith, John", "Doe, Jane"])
    assert run("2026-03-02", ["Smith, John", "John, Smith"])


def test_a_column_whose_values_are_parted_by_commas_needs_bags(project):
    write_catalog(
        shop_with(project, {"max_per": {"tags": 2}}, **NO_BAGS), lambda row: {"tags": row["tags"].replace("|", ", ")}
    )
    with pytest.raises(InputError, match="'red, wool' is taken for one value"):
        check(project)
