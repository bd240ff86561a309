from itertools import product

import numpy as np
import pytest

from graphmill.store.records import DamagedError
from graphmill.train.parent import ParentVersion
from graphmill.train.run_job import make_job
from graphmill.train.skipgram.samples import count_visits, read_sweeps
from neural import jobs
from project import walk_rows
from shortcuts import lone_group, train_here


@pytest.mark.slow
@pytest.mark.parametrize("model", [{"algorithm": "deepwalk"}, {"algorithm": "line", "epochs": 3}])
def test_the_walks_stage_counts_what_training_reads_and_a_damaged_part_is_refused(project, monkeypatch, model):
    monkeypatch.setattr("graphmill.walks.generate.NODES_PER_PART", 600)
    project.write("edges.csv", "".join(f"{a},{b}\n" for a in range(40) for b in range(a) if (a + b) % 3))
    run = project.run("walks", models={"main": model})
    cold, stored = make_job(run, "main"), walk_rows(run)
    assert len(cold.walks.visits) > 1
    assert sum(each.num_walks for each in cold.walks.visits) == len(stored)
    warm = cold.model_copy(update={"parent": ParentVersion.model_construct()})
    uncounted = cold.model_copy(update={"walks": cold.walks.model_copy(update={"visits": []})})
    assert all(part.crc32 is not None for part in cold.walks.walks.parts)
    for job in (cold, warm, uncounted):
        group, used = lone_group(job, project.folder), stored[: job.num_walks]
        for step in (111, 1000):  # within a part, and over whole ones
            read = np.concatenate([walks.clone() for _, walks in read_sweeps(job, group, 7, step)])
            assert (read == np.resize(stored, (job.num_walks, stored.shape[1]))[7:]).all()
        roles = used.T if model["algorithm"] == "line" else [used.ravel()] * 2
        assert [each.tolist() for each in count_visits(job, group)] == [
            np.bincount(each, minlength=40).tolist() for each in roles
        ]
    file = run.walks("main").folder / cold.walks.walks.parts[-1].path
    whole = file.read()
    for damaged, step in product([whole[:-1] + b"\x7f", whole[:-4], whole + b"\0"], (3, 1000)):
        file.write(damaged)
        with pytest.raises(DamagedError):
            list(read_sweeps(cold, group, 0, step))


@pytest.mark.parametrize("kind", ["graphsage", "supervised gat"])
def test_sampling_ahead_changes_no_vector(tmp_path, monkeypatch, kind):
    results = []
    for threads in (0, 3):
        monkeypatch.setattr("graphmill.train.neural.prefetch.count_samplers", lambda _, threads=threads: threads)
        job = jobs.make_job(
            folder := tmp_path / str(threads),
            jobs.MODELS[kind] | {"dim": 8, "epochs": 2, "batch_size": 16 if "gat" in kind else 256},
        )
        results.append(jobs.vectors_of(job, train_here(job, folder)))
    assert (results[0] == results[1]).all()
