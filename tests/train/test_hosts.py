"""Several hosts: real processes, in network namespaces of their own where those can be made."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from graphmill.errors import GraphmillError, InputError
from project import DATE

pytestmark = pytest.mark.slow

TWO_HOSTS = {"hosts": 2, "device": "cpu", "checkpoint_seconds": 0}


@pytest.fixture
def walked(project):
    project.write(
        "edges.csv", "".join(f"{node},{(node * 7 + step) % 200}\n" for node in range(200) for step in range(4))
    )
    project.run("walks")
    return project


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


@pytest.fixture
def namespaces():
    """Two network namespaces, joined by a cable and to nothing else."""
    names = [f"graphmill-{os.getpid()}-{host}" for host in range(2)]
    with ExitStack() as cleanup:
        try:
            for name in names:
                ip("netns", "add", name)
                cleanup.callback(ip, "netns", "delete", name)
            ip("link", "add", "cable", "netns", names[0], "type", "veth", "peer", "cable", "netns", names[1])
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network namespaces need iproute2 and root: {getattr(error, 'stderr', error)}")
        for host, name in enumerate(names):
            ip("-n", name, "address", "add", f"192.0.2.{host + 1}/24", "dev", "cable")
            ip("-n", name, "link", "set", "cable", "up")
            ip("-n", name, "link", "set", "lo", "up")
        yield names


@pytest.fixture
def start_host(walked, no_forks):
    def start(host, namespace):
        log = (walked.folder / f"host-{host}.log").open("w")
        command = ["ip", "netns", "exec", namespace, sys.executable, "-m", "graphmill", "run", "job.yaml"]
        process = subprocess.Popen(
            [*command, "--date", DATE, f"--host={host}"], cwd=walked.folder, stdout=log, stderr=log
        )
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        log.close()
        return process

    with ExitStack() as cleanup:
        yield start


def wait_for(condition, *processes):
    while not condition():
        assert all(process.poll() is None for process in processes)
        time.sleep(0.05)


def metrics(project):
    return json.loads((project.live / "main/metrics.json").read_text())


def test_hosts_meet_in_any_order_and_outlast_a_cut_link(walked, namespaces, start_host):
    model = {**walked.settings["models"]["main"], "epochs": 400}
    walked.configure(train={**TWO_HOSTS, "timeout_seconds": 6}, models={"main": model})
    second = start_host(1, namespaces[1])
    time.sleep(2)
    first = start_host(0, namespaces[0])
    wait_for(lambda: any(walked.home.glob("checkpoints/main/*/manifest.json")), first, second)
    ip("-n", namespaces[1], "route", "add", "blackhole", "192.0.2.1/32")
    wait_for(lambda: any(walked.home.glob("stages/train-*/hosts-main/*/1.json")), first, second)
    ip("-n", namespaces[1], "route", "delete", "blackhole", "192.0.2.1/32")
    statuses, said = (first.wait(), second.wait()), (walked.folder / "host-0.log").read_text()
    assert statuses == (0, 0), said
    assert "rank 1 cannot reach host 0" in said
    assert [metrics(walked)[key] for key in ("hosts", "ranks", "resumes")] == [2, 2, 1]


def test_one_task_launches_every_host_and_a_rank_on_another_is_restarted(walked, sabotage, caplog):
    caplog.set_level("INFO", "graphmill")
    # Like ssh, this takes a host's name and gives the rest to a shell as one string.
    # The first call for host 1 finds it down.
    down = '[ "$1" = gpu-1 ] && mkdir "$0.once" && exit 255'
    ssh = walked.write("fake ssh", f'#!/bin/sh\necho "$1" >> "$0.log"\n{down}\nshift\nsh -c "$*"\n')
    ssh.chmod(0o755)
    sabotage("die", rank=1)
    walked.run(train={**TWO_HOSTS, "launch": f"'{ssh}' gpu-{{host}}"})
    assert sorted(ssh.with_suffix(".log").read_text().split()) == ["gpu-0", "gpu-0", "gpu-1", "gpu-1"]
    assert "host 1 exited with status 255" in caplog.text
    assert "on host 1" in caplog.text
    assert "rank 1 was killed" in caplog.text
    assert [metrics(walked)[key] for key in ("hosts", "ranks", "resumes")] == [2, 2, 1]


def test_a_second_host_joins_the_training_and_the_refit(walked):
    models = {"main": {"algorithm": "deepwalk", "dim": 8, "walks_per_node": 2}, "lists": {"algorithm": "popular"}}
    walked.configure(train=TWO_HOSTS, models=models, evaluate={"holdout": "link", "min_matched_auc": 0})
    command = [sys.executable, "-m", "graphmill", "run", "job.yaml", "--date", DATE, "--host=1"]
    with subprocess.Popen(command, cwd=walked.folder, stderr=subprocess.PIPE, text=True) as other:
        run = walked.run()
        assert "refit main" in other.communicate()[1]
    assert (other.returncode, run.final.train("main").output.metrics["ranks"]) == (0, 2)


def test_a_launched_failure_points_to_the_report_once(walked):
    model = {**walked.settings["models"]["main"], "learning_rate": 1e6}
    with pytest.raises(InputError, match="diverged") as caught:
        walked.run(models={"main": model}, train={"launch": "env"})
    assert str(caught.value).count("Report: ") == 1


def test_a_launch_command_that_cannot_run_is_the_configs_fault(walked):
    with pytest.raises(InputError, match='cannot run "no-such-ssh"'):
        walked.run(train={**TWO_HOSTS, "launch": "no-such-ssh {host}"})


def test_hosts_with_different_workdirs_name_each_other_before_any_step(walked):
    walked.configure(train={**TWO_HOSTS, "join_seconds": 6})
    shutil.copytree(walked.home, walked.folder / "elsewhere/job")
    walked.write("other.yaml", walked.config_file.read_text() + "workdir: elsewhere\n")
    command = [sys.executable, "-m", "graphmill", "run", "other.yaml", "--date", DATE, "--host=1"]
    with subprocess.Popen(command, cwd=walked.folder, stderr=subprocess.PIPE, text=True) as other:
        with pytest.raises(GraphmillError, match=r"(?s)host 1 of 2 did not join within 6 s.*same workdir"):
            walked.run()
        assert "host 0 of 2 did not join" in other.stderr.read()
    assert not list(walked.folder.glob("**/checkpoints"))
