"""What the commands say and do after an operator's mistake. None of these starts Spark."""

import subprocess
import sys

import pytest

from graphmill.cli.output import print_rows, results
from graphmill.runtime.task_command import task_command
from handmade import Home

ESCAPES = "\x1b]0;title\x07\x9b2J\r\u202e"
SPELT = r"\x1b]0;title\x07\x9b2J\r\u202e"


@pytest.fixture
def home(project):
    project.write("n.j2", "")
    home = Home(project.configure(propagate=[{"template": "n.j2", "output": "out/n"}]))
    home.publish(1)
    home.publish(2)
    return home


def task(run, stage):
    return subprocess.run([sys.executable, *task_command(run.folder.url, stage)], capture_output=True, text=True)


def test_a_lost_log_stops_the_command_and_the_task_until_it_is_repaired(home, project):
    planned = home.start(3)
    home.delete("log", "history.json", "versions/2026-03-02.1/stats.json")
    for done in (project.command("run", "job.yaml", "--date", "2026-03-03"), task(planned, "validate")):
        assert (done.returncode, "graphmill repair" in done.stdout + done.stderr) == (2, True)
    assert not list(project.home.glob("runs/*/*/logs"))
    done = project.command("repair", "job.yaml")
    assert done.returncode == 0, done.stderr
    for said in ("2026-03-02.1  struck off: ", "2026-03-01.1  whole, pinned", "--unpin", "2026-03-01.1 is live."):
        assert said in done.stdout
    assert (project.folder / "out/n").read_text() == '"2026-03-01.1"'
    assert "Nothing to repair" in project.command("repair", "job.yaml").stdout


def test_a_rollback_whose_output_cannot_be_written_says_what_is_live(home, project):
    project.write("out", "a file, where a folder should be")
    done = project.command("rollback", "job.yaml")
    assert (done.returncode, project.live.name) == (1, "2026-03-01.1")
    for said in ("2026-03-01.1 is live, but", "out/n", "rollback job.yaml --to 2026-03-01.1"):
        assert said in done.stderr


def test_results_cannot_drive_the_terminal():
    with results.capture() as printed:
        print_rows([(f"a{ESCAPES}\nb", "鞋")])
        results.print(f"c{ESCAPES}\nd")
    assert printed.get() == f"a{SPELT}\\nb  鞋\nc{SPELT}\nd\n"


def test_errors_and_warnings_cannot_drive_the_terminal(project):
    home = Home(project, f"w{ESCAPES}")
    home.delete(f"versions/{home.publish(1)}")
    planned = home.start(2)
    warned, failed = project.command("versions", "job.yaml").stderr, project.command("verify", "job.yaml").stderr
    home.delete("log")
    for said in (warned, failed, task(planned, "validate").stdout):
        assert (r"w\x1b]0;title" in said, said.replace("\n", "").isprintable()) == (True, True)


INTERRUPT = """
import runpy, signal, graphmill.config.loader, graphmill.store.run
signal.signal(signal.SIGINT, signal.default_int_handler)  # a suite that runs in the background inherits it as ignored
graphmill.config.loader.load_config = graphmill.store.run.Run.open = lambda _: signal.raise_signal(signal.{signal})
runpy.run_module("{module}", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("module", "signal"), [("graphmill", "SIGINT"), ("graphmill", "SIGTERM"), ("graphmill.task", "SIGINT")]
)
def test_an_interruption_is_told_in_one_line(module, signal):
    command = [sys.executable, "-c", INTERRUPT.format(module=module, signal=signal), "run", "job.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    [line] = (done.stdout + done.stderr).strip().splitlines()
    assert (done.returncode, line.startswith("error: interrupted")) == (130, True)
