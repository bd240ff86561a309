"""What `graphmill check` finds of sessions, features and neural models."""

import datetime as dt

import pytest
from typer.testing import CliRunner

from graphmill.cli.main import app
from graphmill.config.loader import load_config
from graphmill.config.resources import Devices, FeatureSize, InputSize
from graphmill.errors import InputError
from graphmill.runner.preflight import machine
from graphmill.runner.preflight.input_size import measure_input
from graphmill.runner.preflight.resources import estimate_resources
from project import DATE

SRGNN = {"edges": {}, "models": {"main": {"algorithm": "srgnn"}}}
LOG = {"path": "clicks.txt", "session": "visit", "item": "sku"}
NODES, DIM = 10_000_000, 64
TABLE = 4 * NODES * DIM


def surveyed(project, **settings):
    return measure_input(load_config(project.configure(**settings).config_file), dt.date.fromisoformat(DATE))


def needs(project, algorithm, ranks=1, memory=None, **settings):
    edges = {name: {"path": "edges.csv"} for name in ("buy", "click", "like")}
    project.configure(edges=edges, models={"main": {"algorithm": algorithm, "dim": DIM}}, **settings)
    size = InputSize({"node": NODES}, dict.fromkeys(edges, 1))
    return estimate_resources(load_config(project.config_file), size, Devices(ranks, memory, False, ""))


def check(project, monkeypatch):
    monkeypatch.setattr(machine, "check_packages", lambda: "")
    monkeypatch.setattr(machine, "check_java", lambda: "")
    monkeypatch.setattr(machine, "find_devices", lambda config: Devices(1, None, False, ""))
    return CliRunner().invoke(app, ["check", str(project.config_file)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("sessions", "text", "examples"),
    [
        (LOG, "visit,sku\n1,a\n1,b\n1,c\n2,a\n2,d\n", 3),
        ({"path": "clicks.txt", "format": "lines"}, "a b c\na d\n", 3),
        ({"path": "clicks.txt", "format": "paddlerec"}, "a,b\tc\na\td\n", 2),
    ],
)
def test_clicks_items_and_examples(project, sessions, text, examples):
    project.write("clicks.txt", text)
    size = surveyed(project, sessions=sessions, **SRGNN)
    assert (size.clicks, size.nodes, size.edges) == ((5, 4, examples), {"item": 4}, {})


def test_features_bring_tokens_and_nodes(project):
    project.write("edges.csv", "src,dst\na,b\n")
    project.write("about.csv", "id,tags,size\na,x y,1 2 3\nc,y,4 5 6\nd,,\n")
    size = surveyed(project, features={"node": {"path": "about.csv", "id": "id", "bags": "tags", "dense": "size"}})
    assert (size.nodes, size.features) == ({"node": 4}, FeatureSize(rows=3, values=9, tokens=5, new_nodes=2))


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"features": {"node": {"path": "gone.csv", "slots": 1}}}, "features.node has no files at"),
        ({"features": {"node": {"path": "edges.csv", "dense": 1}}}, "line 2: 'b' in column 1 holds something"),
        ({"labels": {"path": "gone.csv"}}, "labels has no files at"),
        ({"sessions": LOG | {"test_path": "gone.csv"}}, "sessions.test_path has no files at"),
    ],
)
def test_input_that_would_stop_a_run(project, settings, says):
    project.write("edges.csv", "src,dst\na,b\n")
    project.write("clicks.txt", "visit,sku\n1,a\n")
    with pytest.raises(InputError, match=says):
        surveyed(project, **settings)


def test_a_click_log_with_no_usable_row_is_a_failure(project):
    project.write("clicks.txt", "visit,sku\n1,\n")
    failures = "\n".join(surveyed(project, sessions=LOG, **SRGNN).failures)
    assert "clicks.txt" in failures
    assert "line 2" in failures


def test_every_rank_holds_the_whole_table_until_it_is_too_large(project):
    one, four = (needs(project, "graphsage", ranks, memory=2 * TABLE) for ranks in (1, 4))
    assert four.train_memory - one.train_memory > 3 * TABLE
    assert (one.temp_disk, four.temp_disk) == pytest.approx((2 * TABLE, 8 * TABLE))
    sharded = needs(project, "graphsage", ranks=4, memory=TABLE // 2)
    assert four.train_memory - sharded.train_memory == pytest.approx(3 * TABLE, rel=0.05)
    with pytest.raises(InputError, match=r"652\.5 MB on each of 4 ranks.*512\.0 MB(.|\n)*add GPUs or hosts"):
        needs(project, "graphsage", ranks=4, memory=TABLE // 5)
    assert needs(project, "graphsage", ranks=4, memory=TABLE // 5, train={"hosts": 2})


def test_disk_follows_the_tables_that_are_stored(project):
    sage = needs(project, "graphsage").disk
    assert sage == pytest.approx(4 * TABLE, rel=0.05)
    assert needs(project, "gatne").disk - sage == 2 * 3 * (TABLE + 4 * NODES * 16)
    assert needs(project, "graphsage", export={"formats": ["euler", "graph4rec"]}).disk - sage == 4 * TABLE


def test_the_command_on_sessions_alone(project, monkeypatch):
    project.write("clicks.txt", "visit,sku\n1,a\n1,b\n")
    done = check(project.configure(sessions=LOG, **SRGNN), monkeypatch)
    assert done.exit_code == 0
    assert "2 clicks on about 2 items: about 1 examples" in done.stdout
    assert "edges" not in done.stdout


def test_a_full_temp_folder_fails_a_gnn(project, monkeypatch):
    project.write("edges.csv", "src,dst\na,b\n")
    monkeypatch.setattr(machine, "free_temp_disk", lambda: ("/scratch", 10))
    done = check(project.configure(models={"main": {"algorithm": "gin"}}), monkeypatch)
    assert done.exit_code == 2
    assert "FAIL  temp" in done.stdout


@pytest.mark.parametrize(("algorithm", "walks"), [("deepwalk", 4 * NODES * 10 * 40), ("line", 0)])
def test_disk_counts_the_state_that_a_walk_model_publishes(project, algorithm, walks):
    """The tables as trained, the embeddings, and each table that is not the embeddings."""
    assert needs(project, algorithm).disk - walks == pytest.approx(4 * TABLE, rel=0.05)
