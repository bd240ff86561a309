"""A model is trained again when what it learns from has changed, and only then."""

import copy

import pytest

import graphmill

FOR_USER = {"from": "user", "to": "item", "k": 5, "exclude": ["click"], "where": {"in_stock": "yes"}}
SETTINGS = {
    "edges": {"click": {"path": "log.csv", "src_type": "user", "dst_type": "item"}},
    "nodes": {"item": {"path": "catalog.csv", "id": "sku"}},
    "evaluate": {"holdout": "click", "min_cases": 10_000},
    "export": {"shards": 1},
    "models": {
        "vectors": {"algorithm": "fastrp", "dim": 4, "topk": {"for_user": FOR_USER}},
        "main": {"algorithm": "blend", "members": "vectors", "topk": {"for_user": FOR_USER}},
    },
}
HEADER = "sku,in_stock,brand,size\n"
ITEMS = [f"i{item},yes,b{item % 3},{item}\n" for item in range(30)]


@pytest.fixture
def shop(project):
    project.configure(**copy.deepcopy(SETTINGS))
    project.write("log.csv", "user,item\n" + "".join(f"u{row % 41},i{row * row % 29}\n" for row in range(300)))
    project.write("catalog.csv", HEADER + "".join(ITEMS))
    return project


def test_an_item_that_sells_out_leaves_the_lists_with_no_training(shop):
    shop.run()
    sold_out = graphmill.load(shop.home, "main").get_list("u1")[0][0]
    items = [row.replace("yes", "no") if row.startswith(f"{sold_out},") else row for row in reversed(ITEMS)]
    shop.write("catalog.csv", HEADER + "".join(items))
    shop.run()
    assert {step.split()[0] for step in shop.worked} == {
        "validate",
        "dataset",
        "catalogue",
        "evaluate",
        "list_plan",
        "compare",
        "export",
        "publish",
    }
    shop.settings["models"]["main"]["topk"]["for_user"] = FOR_USER | {"k": 3, "max_per": {"brand": 1}, "explain": True}
    shop.run()
    assert {step.split()[0] for step in shop.worked} == {
        *["catalogue", "evaluate", "list_plan", "compare", "export", "publish"]
    }
    lists = [graphmill.load(shop.home, model).get_list("u1") for model in ("vectors", "main")]
    assert [len(each) for each in lists] == [5, 3]
    assert sold_out not in [item for each in lists for item, _ in each]


def test_what_a_model_learns_from_names_its_training(shop):
    def trainings(**settings):
        run = shop.run("graph", **settings)
        return [run.train(model).folder.name for model in ("vectors", "main")]

    def changed(**settings):
        before, seen[:] = seen[:], trainings(**settings)
        return [old != new for old, new in zip(before, seen, strict=True)]

    seen = trainings(features={"item": {"path": "catalog.csv", "id": "sku", "slots": ["brand"], "dense": ["size"]}})
    for items, expected in (
        ([row.replace("yes,b0", "no,b0") for row in reversed(ITEMS)], False),
        ([*ITEMS, ITEMS[0].replace("b0,0", ",")], False),
        ([ITEMS[0].replace("b0", "b1"), *ITEMS[1:]], True),
        ([ITEMS[0].replace("b0,0", "b1,0.5"), *ITEMS[1:]], True),
        ([ITEMS[0].replace("b0,0", "b1,1"), ITEMS[1].replace("b1,1", "b1,0.5"), *ITEMS[2:]], True),
        ([*ITEMS, "i30,yes,,\n"], True),
        (ITEMS, True),
    ):
        shop.write("catalog.csv", HEADER + "".join(items))
        assert changed() == [expected, expected]
    assert changed(validation={"max_rejected_fraction": 0.2}) == [False, False]
    assert changed(nodes={"item": {"path": "catalog.csv", "id": "sku", "where": {"brand": ["b1"]}}}) == [False, False]
    shop.write("gone.txt", "u3\n")
    assert changed(delete={"user": {"path": "gone.txt", "header": False}}) == [True, True]
    shop.write("gone.txt", "u3\nu999\n")  # who is not in the log
    assert changed() == [False, False]
    shop.write("log.csv", (shop.folder / "log.csv").read_text().replace("u1,i1\n", "u1,i4\n"))
    assert changed() == [True, True]
    shop.settings["models"]["main"]["topk"]["again"] = {"from": "user", "to": "item"}
    assert changed() == [False, True]  # which must now learn whether users take an item again


def test_other_test_sessions_are_evaluated_though_their_number_is_the_same(project):
    project.write("train.txt", "a b\nc d\n" * 30)
    sessions = {"path": "train.txt", "format": "lines", "test_path": "test.txt"}
    settings = {"edges": {}, "sessions": sessions, "evaluate": {"k": 1}, "models": {"main": {"algorithm": "blend"}}}
    recalls = []
    for text in ("a b\n", "a d\n"):
        project.write("test.txt", text)
        run = project.run("evaluate", **settings)
        recalls.append(run.evaluate("main").output.metrics["links"]["model"]["recall"])
    assert recalls == [1, 0]
