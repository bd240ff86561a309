"""A version with every kind of file, and its copy once a user and the best-selling item have been deleted."""

import random
import shutil
from pathlib import Path

import faiss
import numpy as np
import pyarrow.parquet as pq
import pytest

import graphmill
from graphmill.cli.deletions import forget
from graphmill.cli.versions import rollback, verify
from graphmill.store import chunks
from graphmill.store.location import Location
from graphmill.store.weights import Weights, read_weight
from project import Project

pytestmark = pytest.mark.slow

USER, ITEM, LEFT = "gone@example.org", "withdrawn", "left-early"
COLUMNS = {"path": "logs/{date}.csv", "time": "time"}
FOR_USER = {"from": "user", "to": "item", "k": 5, "explain": True, "fallback": "popular"}
SETTINGS = {
    "edges": {"click": {**COLUMNS, "src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}},
    "sessions": {**COLUMNS, "session": "session", "user": "user", "item": "item"},
    "delete": {"user": {"path": "users.txt"}, "item": {"path": "items.txt"}},
    "export": {"shards": 1, "formats": ["npy", "word2vec", "euler", "graph4rec"]},
    "models": {
        "walks": {
            "algorithm": "deepwalk",
            "dim": 8,
            "warm_start": True,
            "topk": {
                "near": {"from": "user", "to": "item", "k": 5, "publish_index": True},
                "audience": {"from": "item", "to": "user", "k": 30},
            },
        },
        "knn": {"algorithm": "item_knn", "topk": {"for_user": FOR_USER}},
        "blend": {"algorithm": "blend", "topk": {"for_user": FOR_USER, "similar": {"from": "item", "to": "item"}}},
        "next": {
            "algorithm": "blend",
            "next_items": True,
            "topk": {"by_session": {"from": "session", "to": "item"}, "by_user": {"from": "user", "to": "item"}},
        },
    },
}


def deliver(project, day, *others):
    draw, rows = random.Random(day), ["session,user,item,time"]
    for number, user in enumerate([USER, *others, *(f"u{each}" for each in range(39))]):
        items = [ITEM, *(f"i{each}" for each in draw.sample(range(number % 3, 30, 3), 5))]
        rows += [f"s{day}-{number},{user},{item},{1772323200 + 86400 * day + at}" for at, item in enumerate(items)]
    project.write(f"logs/2026-03-0{day}.csv", "\n".join(rows))


def files_naming(version, *words):
    def text(path):
        return str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()

    files = (path for path in version.rglob("*") if path.is_file())
    return {str(path.relative_to(version)) for path in files if any(word.encode() in text(path) for word in words)}


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    """Its second day, in parts of 16 nodes, is rolled back to after the deletions, with the input and stages gone."""
    project = Project(tmp_path_factory.mktemp("shop"), spark).configure(**SETTINGS)
    project.write("users.txt", "")
    project.write("items.txt", "")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "MAX_CHUNK_ROWS", 16)
        deliver(project, 1, LEFT)
        deliver(project, 2)
        deliver(project, 3)
        project.run(date="2026-03-01")
        project.run(date="2026-03-02")
        project.original = project.live
        project.write("users.txt", f"{USER}\n{LEFT}\n")
        project.write("items.txt", ITEM)
        project.run(date="2026-03-03")
    project.newest = project.live
    for folder in (project.folder / "logs", project.home / "stages", project.home / "runs"):
        shutil.rmtree(folder)
    rollback(project.config_file)
    project.copy = project.live
    return project


def test_no_file_of_a_new_version_or_of_the_copy_has_a_deleted_id(shop):
    kinds = {path.split("/")[1] for path in files_naming(shop.original, USER, ITEM) if "/" in path}
    assert kinds >= {"embeddings", "state", "topk", "defaults", "npy", "word2vec", "euler", "graph4rec", "user"}
    assert "walks/embeddings/user/part-00003.parquet" in files_naming(shop.original, LEFT)  # carried
    assert (shop.original.name, shop.copy.name) == ("2026-03-02.1", "2026-03-02.2")
    assert files_naming(shop.copy, USER, ITEM, LEFT) == files_naming(shop.newest, USER, ITEM, LEFT) == set()
    verify(shop.config_file)


@pytest.mark.parametrize("name", ["knn/topk/for_user", "walks/topk/audience", "next/topk/by_session"])
def test_the_lists_are_the_same_but_for_the_deleted(shop, name):
    expected = []
    for row in pq.read_table(shop.original / name).to_pylist():
        if {row["id"], row.get("user")}.isdisjoint([USER, ITEM]):
            stays = [place for place, entry in enumerate(row["neighbors"]) if entry not in (USER, ITEM)]
            row |= {key: [row[key][at] for at in stays] for key in ("neighbors", "scores", "because") if key in row}
            if "because" in row:
                row["because"] = [None if reason == ITEM else reason for reason in row["because"]]
            expected.append(row)
    assert pq.read_table(shop.copy / name).to_pylist() == expected


@pytest.mark.parametrize("model", ["walks", "knn", "blend"])
def test_the_reader_scores_the_other_items_as_before(shop, model):
    before, after = graphmill.load(shop.original, model), graphmill.load(shop.copy, model)
    assert before.ids("item")[0] == ITEM  # so every other item's index has moved
    assert after.ids("item") == before.ids("item")[1:]
    for item in after.ids("item"):
        expected = {each: score for each, score in before.similar(item, "item", 40) if each != ITEM}
        assert expected
        assert dict(after.similar(item, "item", 40)) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(KeyError):
        after.similar(ITEM, "item")


def test_next_items_leave_out_the_deleted_one(shop):
    before, after = (
        graphmill.load(each, "next").recommend([["i3", "i6"]], k=40)[0] for each in (shop.original, shop.copy)
    )
    assert ITEM in dict(before)
    assert dict(after).keys() == dict(before).keys() - {ITEM}


def test_indices_still_number_the_rows_of_every_format_and_of_the_faiss_index(shop):
    model = graphmill.load(shop.copy, "walks")
    ids, vectors = model.ids("item"), model.vectors("item")
    assert pq.read_table(shop.copy / "nodes/item").to_pydict() == {"id": ids, "index": list(range(30))}
    assert np.array_equal(
        np.vstack([np.load(each) for each in sorted(shop.copy.glob("walks/npy/item/*.npy"))]), vectors
    )
    index = faiss.read_index(str(shop.copy / "walks/index/near/part-00000.faiss"))
    index.nprobe = index.nlist
    assert index.ntotal == 30
    assert index.search(vectors, 1)[1].ravel().tolist() == list(range(30))


@pytest.mark.parametrize(("model", "name"), [("knn", "0-history"), ("blend", "0-history_weights")])
def test_a_deleted_users_history_is_emptied(shop, model, name):
    before, after = (
        read_weight(Location(str(each)), Weights.of(Location(str(each)), model).arrays, name).toarray()
        for each in (shop.original, shop.copy)
    )
    row = graphmill.load(shop.original, model).ids("user").index(USER)
    assert before[row].any()
    before[row] = 0
    assert np.array_equal(before, after)


def test_a_copy_is_cleaned_again_and_the_next_day_starts_from_it(shop):
    shop.write("items.txt", "i7\n")
    forget(shop.config_file)
    assert shop.live.name == "2026-03-02.3"
    before, after = graphmill.load(shop.original, "knn"), graphmill.load(shop.live, "knn")
    for item in after.ids("item"):
        expected = {each: score for each, score in before.similar(item, "item", 40) if each not in (ITEM, "i7")}
        assert dict(after.similar(item, "item", 40)) == pytest.approx(expected)
    deliver(shop, 4)
    assert shop.run(date="2026-03-04").plan.parent == "2026-03-02.3"
    assert files_naming(shop.live, USER, ITEM, LEFT) == set()


@pytest.mark.parametrize(
    ("fixture", "kind", "model"),
    [("format_1", "node", "main"), ("format_1_neural", "item", "sage"), ("format_2_recommenders", "user", "main")],
)
def test_a_released_version_can_be_cleaned(tmp_path, fixture, kind, model):
    home = shutil.copytree(Path(__file__).parents[1] / "store" / fixture, tmp_path / "work" / "job")
    first, *others = graphmill.load(home, model).ids(kind)
    project = Project(tmp_path, None)
    project.write("gone.txt", str(first))
    ends = {"src_type": kind, "dst_type": kind}
    project.configure(edges={"link": {"path": "edges.csv", **ends}}, delete={kind: {"path": "gone.txt"}})
    forget(project.config_file)
    assert graphmill.load(home, model).ids(kind) == others
    verify(project.config_file)
