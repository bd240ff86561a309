"""Ctrl-C, as a terminal sends it, while Spark starts and while it works."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from py4j.protocol import Py4JNetworkError

from graphmill.runtime.processes import child, python_module

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_forks")]

ENDLESS = "SELECT id, id + 1 FROM range(1000000) WHERE reflect('java.lang.Thread', 'sleep', 100L) IS NOT NULL"


def descendants_once_one_runs(run, program):
    while run.poll() is None:
        found = psutil.Process(run.pid).children(recursive=True)
        for each in found:
            with suppress(psutil.NoSuchProcess):
                if program in each.cmdline():
                    return found
        time.sleep(0.1)
    pytest.fail(run.stdout.read())


@pytest.mark.parametrize("program", ["org.apache.spark.deploy.SparkSubmit", "graphmill.spark.daemon"])
def test_ctrl_c_ends_spark_without_a_traceback(project, program):
    project.configure(edges={"link": {"sql": ENDLESS}})
    command = python_module("graphmill", "run", project.config_file)
    with child(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0) as run:
        started = descendants_once_one_runs(run, program)
        os.killpg(run.pid, signal.SIGINT)
        output, _ = run.communicate()
    assert run.returncode == 130, output
    assert sum(not line.startswith("validate: ") for line in output.splitlines()) <= 1, output
    _, alive = psutil.wait_procs(started, 20)
    assert not [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


def test_a_job_that_fails_after_a_swallowed_ctrl_c_counts_as_interrupted(spark):
    def job():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        raise Py4JNetworkError("Answer from Java side is empty")

    with pytest.raises(KeyboardInterrupt), spark.explaining_failures():
        job()
