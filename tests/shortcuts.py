"""Work that hundreds of tests would each repeat, and that none of them is about.

A lone rank trains in the tests' own process. Commands, and runs with several ranks or hosts, a launch command or a
sabotage, still train in processes of their own.
"""

import os
import tempfile
import threading
from pathlib import Path
from unittest.mock import patch

import jinja2

from graphmill.train.distributed import launch
from graphmill.train.distributed.heartbeat import Heartbeat
from graphmill.train.job import read_job
from graphmill.train.run_job import make_job

_train_in_processes = launch.train
_one_at_a_time = threading.Lock()  # torch's seed and its number of threads belong to the whole process


def lone_group(job, folder):
    import torch

    from graphmill.train.distributed.group import Group

    device = torch.device("cuda:0" if job.settings.device == "cuda" else "cpu")
    with patch.dict(os.environ, RANK="0", WORLD_SIZE="1", LOCAL_WORLD_SIZE="1"):
        group = Group(job.settings, device, Heartbeat(folder, 0))
    group.threads = 1
    return group


def train_here(job, folder):
    """One rank, in this process."""
    import torch

    with _one_at_a_time:
        threads, group = torch.get_num_threads(), lone_group(job, folder)
        try:
            return job.model.fit(job, group, folder)
        finally:
            torch.set_num_threads(threads)
            torch.set_flush_denormal(False)


def train_lone_ranks_here():
    """A context in which a run's train stage calls `train_here` where it would start a lone rank."""
    return patch.object(launch, "train", _train)


def _train(run, model, host=None):
    settings = run.config.train
    if settings.hosts * (settings.processes or 1) > 1 or settings.launch or "SABOTAGE" in os.environ:
        _train_in_processes(run, model, host)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "job.json").write_bytes(make_job(run, model).to_bytes())  # as it would reach a rank
        run.train(model).produce(lambda _: train_here(read_job(folder), folder))


def compile_data_docs_once():
    """Great Expectations compiles its templates anew for each page, which is half the time of a small run."""
    compile_template, compiled = jinja2.Environment.compile, {}

    def compile_once(environment, source, name=None, filename=None, **options):
        if "great_expectations" not in str(filename):
            return compile_template(environment, source, name, filename, **options)
        if filename not in compiled:
            compiled[filename] = compile_template(environment, source, name, filename, **options)
        return compiled[filename]

    jinja2.Environment.compile = compile_once
