"""graphmill installed outside the checkout, from a wheel and from a git URL."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import graphmill

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip"]


def run(folder: Path, *command: str | Path) -> str:
    # These would lead Python, or Spark's workers, back to the checkout.
    dropped = ("AIRFLOW", "GIT_", "PYSPARK_", "PYTHONPATH")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    env["AIRFLOW_HOME"] = str(folder / "airflow_home")
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def site_packages(folder: Path) -> Path:
    [site] = folder.glob("env/lib/python*/site-packages")
    return site


def install(folder: Path, requirement: str | Path) -> Path:
    """Make `folder`/env, which holds only graphmill and borrows its dependencies from this environment."""
    venv.create(folder / "env", symlinks=True)
    run(folder, *PIP, "--python", folder / "env/bin/python", "install", "--no-deps", requirement)
    # Python reads no .pth file in a folder that is added this way, so the editable install stays out.
    (site_packages(folder) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder


@pytest.fixture(scope="module")
def repository(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The package's source as it is now, committed or not, in a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pipeline", "sql"):
        shutil.copytree(ROOT / name, folder / name)
    for name in (".gitignore", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run(folder, "git", "init", "--template=")
    run(folder, "git", "add", ".")
    run(folder, "git", *author, "commit", "--message=Copy the source")
    return folder


@pytest.fixture(scope="module")
def from_wheel(repository: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("wheel")
    run(folder, *PIP, "wheel", "--no-deps", repository)
    [wheel] = folder.glob("*.whl")
    return install(folder, wheel)


@pytest.fixture(scope="module")
def from_git(repository: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    return install(tmp_path_factory.mktemp("git"), f"git+{repository.as_uri()}")


@pytest.fixture(params=["from_wheel", "from_git"])
def installed(request: pytest.FixtureRequest) -> Path:
    return Path(request.getfixturevalue(request.param))


def test_the_install_holds_every_module_and_sql_statement(installed: Path) -> None:
    def files(folder: Path, pattern: str) -> set[Path]:
        return {path.relative_to(folder) for path in folder.rglob(pattern)}

    package = site_packages(installed) / "graphmill"
    assert files(package, "*.py") == files(ROOT / "pipeline/graphmill", "*.py")
    assert files(package / "spark/sql", "*.sql") == files(ROOT / "sql", "*.sql") != set()


def test_the_dag_factory_comes_from_the_install(installed: Path) -> None:
    config = "{name: blog, edges: {link: {path: edges.tsv}}, models: {main: {algorithm: deepwalk}}}"
    (installed / "blog.yaml").write_text(config)
    script = """
import json, sys
from graphmill.airflow import factory, make_dags
print(json.dumps([factory.__file__, sys.path, [dag.dag_id for dag in make_dags(".")]]))
"""
    said = run(installed, installed / "env/bin/python", "-c", script)
    file, path, dag_ids = json.loads(said.splitlines()[-1])
    assert Path(file).is_relative_to(site_packages(installed))
    assert str(ROOT / "pipeline") not in path
    assert dag_ids == ["blog"]


def test_embed_works_from_the_wheel(from_wheel: Path) -> None:
    (from_wheel / "edges.tsv").write_text("a\tb\nb\tc\n")
    run(from_wheel, from_wheel / "env/bin/graphmill", "embed", "edges.tsv", "--out=out", "--dim=4")
    embeddings = graphmill.load(from_wheel / "out/embeddings")
    assert embeddings.vectors(ids=["a", "b", "c"]).shape == (3, 4)
    assert set(embeddings.table()["status"].to_pylist()) == {"trained"}


def test_the_readmes_first_example_works_from_the_wheel(from_wheel: Path) -> None:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    [generate] = re.findall(r"(?m)^python examples/shop/shop_data.py --out \S+ (.*) &&", readme)
    [command], statements = re.findall(r"(?m)^\$ graphmill (.*)", readme), re.findall(r"(?m)^>>> (.*)", readme)
    folder, python = from_wheel / "shop", from_wheel / "env/bin/python"
    folder.mkdir()
    run(folder, python, ROOT / "examples/shop/shop_data.py", "--out=data", *generate.split())
    said = run(folder, from_wheel / "env/bin/graphmill", *command.split())
    assert re.search(r"For user user-983033\n  (Gessoa|Ochrely|Hueford) .* because of (Gessoa|Ochrely|Hueford) ", said)
    cart = run(folder, python, "-c", "\n".join([*statements[:-1], f"print({statements[-1]})"]))
    assert len(re.findall(r"\('(pinewick|tarnby|embergap)-", cart)) == 2
