"""Whole runs: what is published, what a second run redoes, and what a failure leaves behind."""

import hashlib
import json
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import graphmill
from graphmill.errors import GraphmillError, InputError
from graphmill.export.shard import export_shard
from graphmill.runner.runner import Runner
from graphmill.runner.stages import Step
from graphmill.store.tables import read_rows
from project import TINY, Project

pytestmark = pytest.mark.slow

ITEMS = [
    "7",
    "07",
    "7.0",
    "1e3",
    "NA",
    "null",
    "C#",
    "red shoe",
    "鞋",
    "50%25",
    "=1+1",
    "<script>",
    "two\nlines",
    "18446744073709551615",
]
USERS = [1, 4294967297, 9007199254740993]


@pytest.fixture(scope="module")
def first(tmp_path_factory, spark):
    project = Project(tmp_path_factory.mktemp("pipeline"), spark)
    clicks = {"user": [USERS[number % 3] for number in range(len(ITEMS))], "item": ITEMS}
    pq.write_table(pa.table(clicks), project.folder / "clicks.parquet")
    project.write("tags.csv", "src,dst\nsale,new\n")
    project.write("ranker.yaml", "rows: 1  # by hand no more\n")
    project.write("train.sh.j2", "train --users {{ nodes.user.max_id + 1 }}\n").chmod(0o755)
    project.run(
        edges={
            "click": {"path": "clicks.parquet", "src_type": "user", "dst_type": "item"},
            "tagged": {"path": "tags.csv", "src_type": "tag", "dst_type": "tag"},
        },
        models={"main": {**TINY, "algorithm": "metapath2vec", "metapaths": "user -> item -> user"}},
        export={"shards": 8, "formats": ["npy", "word2vec"]},
        propagate=[
            {"file": "ranker.yaml", "set": {"rows": "{{ nodes.item.count }}"}},
            {"template": "train.sh.j2", "output": "jobs/train.sh"},
        ],
    )
    shutil.copytree(project.home, project.folder / "pristine")
    return project, dict(project.settings)


@pytest.fixture
def published(first):
    """The project as its first run left it."""
    project, settings = first
    shutil.rmtree(project.home)
    shutil.copytree(project.folder / "pristine", project.home)
    project.settings = dict(settings)
    return project


def vectors_by_id(url, kind="item"):
    embeddings = graphmill.load(url)
    return dict(zip(embeddings.ids(kind), embeddings.vectors(kind).tolist(), strict=True))


def test_ids_come_out_as_they_went_in(published):
    embeddings = graphmill.load(published.home, "main")
    assert sorted(embeddings.ids("item")) == sorted(ITEMS)
    assert sorted(embeddings.ids("user")) == USERS
    nodes = pq.read_table(published.live / "nodes/item")
    assert (nodes["id"].to_pylist(), nodes["index"].to_pylist()) == (embeddings.ids("item"), list(range(len(ITEMS))))
    assert embeddings.table("user").schema.types == [pa.int64(), pa.list_(pa.float32(), 8), pa.string()]


def test_every_format_holds_the_trained_rows(published):
    from gensim.models import KeyedVectors

    train, expected = published.start().train("main"), vectors_by_id(published.home)
    assert read_rows(train.folder, train.output.tables, "input", 0, len(ITEMS)).tolist() == list(expected.values())
    ids = (published.live / "main/npy/item/part-00000.ids.txt").read_text().splitlines()
    matrix = np.load(published.live / "main/npy/item/part-00000.npy")
    assert dict(zip(map(unquote, ids), matrix.tolist(), strict=True)) == expected
    assert "red shoe" in ids
    text = KeyedVectors.load_word2vec_format(str(published.live / "main/word2vec/item/part-00000.txt"))
    assert {unquote(word): text[word].tolist() for word in text.index_to_key} == expected


def test_a_node_that_training_never_met_is_cold(published):
    embeddings = graphmill.load(published.home)
    assert embeddings.table("tag")["status"].to_pylist() == ["cold", "cold"]
    assert not embeddings.vectors("tag").any()
    assert embeddings.similar("sale", "tag") == []
    assert set(embeddings.table("item")["status"].to_pylist()) == {"trained"}


def test_the_reader_finds_vectors_and_neighbours(published):
    embeddings, vectors = graphmill.load(published.live), vectors_by_id(published.home)
    assert embeddings.vectors("item", ["鞋", "07"]).tolist() == [vectors["鞋"], vectors["07"]]
    unit = {key: np.array(vector) / np.linalg.norm(vector) for key, vector in vectors.items()}
    exact = sorted((key for key in unit if key != "7"), key=lambda key: -unit[key] @ unit["7"])
    assert [key for key, _ in embeddings.similar("7", "item", k=50)] == exact
    with pytest.raises(InputError, match="k is -1"):
        embeddings.similar("7", "item", k=-1)
    with pytest.raises(KeyError):
        embeddings.vectors("item", ["absent"])
    with pytest.raises(InputError, match='Did you mean "item"'):
        embeddings.ids("items")
    with pytest.raises(InputError, match="no published version"):
        graphmill.load(published.folder)


def test_the_manifest_lists_every_file(published):
    listed = {
        each["path"]: each["sha256"] for each in json.loads((published.live / "manifest.json").read_text())["files"]
    }
    found = {str(path.relative_to(published.live)): path for path in published.live.rglob("*") if path.is_file()}
    del found["manifest.json"]
    assert listed == {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in found.items()}


def test_counts_reach_the_configs(published):
    configs = published.live / "configs"
    assert yaml.safe_load((configs / "main.yaml").read_text())["num_nodes"] == len(ITEMS) + 5
    assert (configs / "ranker.yaml").read_text().split() == ["rows:", "14", "#", "by", "hand", "no", "more"]
    script = published.folder / "jobs/train.sh"
    assert script.read_text() == "train --users 9007199254740994\n"
    assert script.stat().st_mode & 0o100


def test_a_second_run_redoes_only_what_changed(published):
    before = {path: path.stat().st_mtime_ns for path in published.home.rglob("*") if path.is_file()}
    published.run(train={"processes": 3})
    assert published.worked == []
    assert all(path.stat().st_mtime_ns == time for path, time in before.items())
    published.run("train", train={}, models={"main": {**published.settings["models"]["main"], "dim": 4}})
    assert published.worked == ["train main"]


@pytest.mark.parametrize("shards", [1, 3, 4])
def test_any_number_of_shards_gives_the_same_vectors(published, shards, monkeypatch):
    before = vectors_by_id(published.home)
    monkeypatch.setattr("graphmill.store.chunks.MAX_CHUNK_ROWS", 3)
    published.run(export={"shards": shards})
    assert published.worked == [*(f"export {shard}" for shard in range(shards)), "publish"]
    assert published.live.name == "2026-03-05.2"
    assert len(list(published.live.glob("main/embeddings/item/*"))) == 5
    assert vectors_by_id(published.home) == before


def test_publishing_trusts_only_manifests_and_checksums(published):
    live, run = published.live, published.configure(export={"shards": 4}).start()
    with Runner(run) as runner:
        for shard in (0, 1, 3):
            runner.execute(Step("export", shard=shard))
        part = Path(run.versions.folder("2026-03-05.2").url, run.export(1).output.files[0].path)
        part.write_bytes(part.read_bytes()[:-1] + b"!")
        with pytest.raises(GraphmillError, match=r"(?s)shard 1: .*checksum.*shard 2 has not finished"):
            runner.execute(Step("publish"))
    assert published.live == live
    published.run()
    assert published.worked == ["export 1", "export 2", "publish"]


def test_shards_of_a_training_that_was_redone_are_redone_too(published):
    run = published.run("export", export={"shards": 2})
    run.train("main").folder.delete()
    published.run()
    assert published.worked == ["train main", "evaluate main", "export 0", "export 1", "publish"]


def test_retention_spares_a_run_that_is_only_planned(published):
    planned = published.start("2026-03-07")
    published.run(date="2026-03-06")
    assert (planned.folder / "plan.json").exists()


def test_a_late_retry_cannot_damage_the_attempt_that_won(published):
    run = published.start()
    assert export_shard(run, 0) == run.export(0).output
    assert not run.export(0).commit(run.export(1).output, 0, 0)


def test_a_backfill_leaves_the_live_version_and_its_outputs(published):
    live, script = published.live, published.folder / "jobs/train.sh"
    script.write_text("today's")
    published.run(date="2026-03-01")
    assert (published.home / "versions/2026-03-01.1/manifest.json").exists()
    assert (published.live, script.read_text()) == (live, "today's")


def test_a_rerun_finishes_a_publish_that_was_cut_short(published):
    live, script = published.live, published.folder / "jobs/train.sh"
    (published.home / "current.json").unlink()
    script.unlink()
    published.run()
    assert published.live == live
    assert script.exists()


def test_a_version_that_went_live_is_not_reported_as_stopped(published):
    run = published.run("export", date="2026-03-06")
    (script := published.folder / "jobs/train.sh").unlink()
    script.mkdir()
    with pytest.raises(GraphmillError, match=r"(?s)2026-03-06.1 is live, but.*jobs/train.sh"):
        published.run(date="2026-03-06")
    script.rmdir()
    assert published.live.name == "2026-03-06.1"
    assert not run.report_file.exists()


def test_a_mistake_in_propagate_stops_the_run_before_the_walks(published):
    live, entry = published.live, {"file": "ranker.yaml", "set": {"rows": "{{ nodes.item.max_id + 1 }}"}}
    with pytest.raises(InputError, match="max_id is null"):
        published.run(propagate=[entry], seed=1)
    assert not published.start().walks("main").is_complete()
    assert published.live == live


def test_divergence_stops_every_rank_and_publishes_nothing(published):
    live, model = published.live, {**published.settings["models"]["main"], "learning_rate": 1e6}
    with pytest.raises(InputError, match=r"(?s)diverged.*Lower models.main.learning_rate"):
        published.run(models={"main": model}, train={"processes": 2})
    assert published.live == live


def test_three_nodes_on_eight_shards_and_four_ranks(project):
    project.write("edges.csv", "src,dst\na,b\nb,c\n")
    models = {"main": {"algorithm": "line", "order": "both", "dim": 6, "epochs": 5}}
    project.run(models=models, graph={"shards": 8}, export={"shards": 8}, train={"processes": 4})
    embeddings = graphmill.load(project.home)
    assert sorted(other for other, _ in embeddings.similar("a", k=50)) == ["b", "c"]
    np.testing.assert_allclose(np.linalg.norm(embeddings.vectors().reshape(3, 2, 3), axis=2), 1, rtol=1e-5)
    metrics = json.loads((project.live / "main/metrics.json").read_text())
    assert (metrics["ranks"], metrics["pairs"]) == (4, 2 * 4 * 5)
