"""The installed command, in processes of its own."""

import os
import re
import subprocess
import sys

import pytest

from graphmill.errors import InputError
from project import DATE, Project

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("embed"), None)
    teams = [[f"[{color}]{number}" for number in range(6)] for color in ("red", "blue")]
    project.write(
        "my edges.csv", "from,to\n" + "".join(f"{a},{b}\n" for team in teams for a in team for b in team if a < b)
    )
    flags = "--out", "out", "--dim", 8, "--src", "from", "--dst", "to", "--date", DATE
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GRAPHMILL_FORKS")  # so that a library's noise at its import would show
        done = project.command("embed", "my edges.csv", *flags)
    return project, done


def test_embed_prints_a_summary_and_no_noise(embedded):
    _, done = embedded
    assert done.returncode == 0, done.stderr
    assert "Published embeddings 2026-03-05.1" in done.stdout
    assert "12 trained" in done.stdout
    assert done.stderr.startswith("validate: started\n")
    assert [line.split()[0] for line in done.stderr.splitlines() if not re.search(r": (started|\d+%)", line)] == [
        "validate",
        "dataset",
        "walks",
        "train",
        "evaluate",
        "export",
        "publish",
    ]


def test_run_finds_the_work_done_without_spark_or_torch(embedded, no_forks):
    project, _ = embedded
    done = project.command("run", "out/config.yaml", "--date", DATE, env=os.environ | {"PYTHONVERBOSE": "1"})
    assert "Nothing to do" in done.stdout
    imported = set(re.findall(r"^import '(\w+)", done.stderr, re.MULTILINE))
    assert {"graphmill", "yaml"} <= imported
    assert not {"pyspark", "torch", "great_expectations", "airflow"} & imported


def test_similar_lists_a_nodes_own_team_first(embedded):
    project, _ = embedded
    lines = project.command("similar", "out/config.yaml", "[red]0", "-k", 5).stdout.splitlines()
    assert sorted(line.split()[1] for line in lines) == [f"[red]{number}" for number in range(1, 6)]
    done = project.command("similar", "out/config.yaml", "[red]00")
    assert (done.returncode, 'Did you mean "[red]0"?' in done.stderr) == (2, True)


def test_the_reader_imports_nothing_heavy(embedded):
    script = "import sys, graphmill; graphmill.load('out/embeddings').similar('[red]0'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=embedded[0].folder, text=True).split()
    assert "graphmill.reader" in modules
    assert not {"pyspark", "airflow", "torch", "numba", "great_expectations"} & set(modules)


def test_check_sizes_the_run_without_starting_it(project):
    project.write("edges.csv", "".join(f"{row % 50_000},{row * 7919 % 20_011}\n" for row in range(100_000)))
    project.configure(edges={"link": {"path": "edges.csv", "dst_type": "item"}})
    done = project.command("check", "job.yaml")
    assert done.returncode == 0, done.stdout + done.stderr
    nodes, edges = (
        int(count.replace(",", "")) for count in re.search(r"about (\S+) nodes and (\S+) edges", done.stdout).groups()
    )
    assert (nodes, edges) == pytest.approx((70_011, 100_000), rel=0.03)
    assert not (project.home / "runs").exists()


def test_check_reports_every_problem_at_once(project):
    project.configure(train={"gpus": [99]})
    done = project.command("check", "job.yaml", env=os.environ | {"JAVA_HOME": str(project.folder)})
    assert done.returncode == 2
    assert re.findall(r"^FAIL +(\w+)", done.stdout, re.MULTILINE) == ["Java", "devices", "input"]


@pytest.mark.parametrize("section", ["nodes", "delete"])
@pytest.mark.parametrize(("path", "says"), [("none.txt", "none.txt"), ("two.csv", "does not say which is the ID")])
def test_check_finds_a_list_that_would_stop_the_run(project, section, path, says):
    project.write("edges.csv", "src,dst\n1,2\n")
    project.write("two.csv", "1,2\n3,4\n")
    project.configure(**{section: {"node": {"path": path}}})
    done = project.command("check", "job.yaml")
    assert done.returncode == 2
    assert says in " ".join(done.stdout.split())


@pytest.mark.parametrize(
    ("settings", "flags", "says"),
    [
        ({"train": {"device": "cuda"}}, [], "train.device is cuda, but"),
        ({}, ["--date", "yesterday"], "YYYY-MM-DD"),
        ({"edges": {"link": {"path": "edges.csv", "weight": "w"}}}, [], "edges.csv"),
        ({"spark": {"master": "local[1]"}}, [], "Spark needs Java"),
    ],
)
def test_a_users_error_exits_2_before_any_work(project, settings, flags, says):
    project.write("edges.csv", "src,dst\n1,2\n")
    project.configure(**settings)
    done = project.command(
        "run", "job.yaml", *flags, env=os.environ | {"JAVA_HOME": str(project.folder), "CUDA_VISIBLE_DEVICES": ""}
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "error: " in done.stderr
    assert "Traceback" not in done.stderr
    assert says in done.stderr


def test_embed_does_not_replace_a_config_that_is_not_its_own(project):
    mine = project.write("out/config.yaml", "name: mine\n")
    assert project.command("embed", "edges.csv", "--out", "out").returncode == 2
    assert mine.read_text() == "name: mine\n"


def test_embed_does_not_write_into_its_own_input(project):
    done = project.command("embed", ".", "--out", "out")
    assert (done.returncode, "inside the input folder" in done.stderr, (project.folder / "out").exists()) == (
        2,
        True,
        False,
    )


def test_ctrl_c_is_given_back_when_spark_ends(tmp_path):
    script = (
        "import signal; from graphmill.spark.session import *; before = signal.getsignal(2); "
        "spark = LazySpark(SparkSettings(), Location('spark.log')); spark.session; spark.close(); "
        "assert signal.getsignal(2) is before"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 0


def test_a_table_that_does_not_fit_its_device_is_found_before_the_walks(project):
    project.write("edges.csv", "1,2\n2,3\n")
    with pytest.raises(InputError, match="3 nodes x 8 need at least"):
        project.run(train={"device": "cpu", "memory_gb": 1e-7})
    assert not project.start().walks("main").is_complete()


def test_every_host_freezes_the_same_run_when_a_volume_is_accepted(project):
    project.write("edges.csv", "1,2\n")
    project.configure(train={"hosts": 2, "join_seconds": 0.1})
    done = project.command("run", "job.yaml", "--date", DATE, "--host=1", "--accept-volume=a sale")
    assert "host 0 did not finish the dataset stage" in done.stderr
    project.start(accept_volume="a sale")
    assert len(list(project.home.glob("runs/*/*/plan.json"))) == 1


def test_recommend_refuses_a_folder_as_its_output(project):
    done = project.configure().command("recommend", "job.yaml", "--sessions", "asked.txt", "--out", ".")
    assert (done.returncode, "--out . is a folder" in done.stderr) == (2, True)
