"""A user's folder with a config in it, and plain views of what the stages store."""

import datetime as dt
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import yaml

from graphmill.config.loader import load_config
from graphmill.runner.plan import start_run
from graphmill.runner.runner import Runner
from graphmill.runner.stages import steps_of
from graphmill.store.parts import read_array, read_table

DATE = "2026-03-05"
TINY = {"algorithm": "deepwalk", "dim": 8}


class Project:
    def __init__(self, folder, spark):
        self.folder, self.spark = folder, spark
        self.config_file, self.home = folder / "job.yaml", folder / "work" / "job"
        self.settings = {"name": "job", "edges": {"link": {"path": "edges.csv"}}, "models": {"main": TINY}}
        self.worked = []

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def configure(self, **settings):
        self.settings.update(settings)
        self.write(self.config_file.name, yaml.safe_dump(self.settings, sort_keys=False))
        return self

    def start(self, date=DATE, accept_volume=None, accept_quality=None):
        config = load_config(self.configure().config_file)
        return start_run(config, dt.date.fromisoformat(date), accept_volume, accept_quality)

    def run(self, until="publish", date=DATE, accept_volume=None, accept_quality=None, **settings):
        """Run in this process, on the shared Spark. `worked` then lists the steps that had work to do."""
        run = self.configure(**settings).start(date, accept_volume, accept_quality)
        with Runner(run, spark=self.spark) as runner:
            self.worked = [str(step) for step in steps_of(run, until) if runner.execute(step)]
        return run

    def command(self, *arguments, **options):
        """Run the command in a process of its own."""
        line = [sys.executable, "-m", "graphmill", *map(str, arguments)]
        return subprocess.run(line, cwd=self.folder, capture_output=True, text=True, check=False, **options)

    @property
    def live(self):
        pointer = self.home / "current.json"
        return self.home / json.loads(pointer.read_text())["path"] if pointer.exists() else None


def nodes_of(run):
    """The (type, ID) of each row."""
    return [
        (kind.name, each)
        for kind in run.graph.types
        for part in kind.parts
        for each in read_table(run.dataset.folder, part)["id"].to_pylist()
    ]


def arcs_of(run):
    """{(relation, backward, source ID, target ID): weight}, checking that each CSR is well formed."""
    graph, ids, arcs = run.graph, [each for _, each in nodes_of(run)], {}
    for adjacency in graph.adjacencies:
        for csr in adjacency.shards:
            offsets, neighbors = (read_array(run.dataset.folder, each) for each in (csr.offsets, csr.neighbors))
            weights = read_array(run.dataset.folder, csr.weights) if csr.weights else np.ones(len(neighbors))
            assert offsets[-1] == len(neighbors)
            for place in np.flatnonzero(np.diff(offsets)):
                span, src = slice(offsets[place], offsets[place + 1]), ids[csr.first_row + place * graph.num_shards]
                assert (np.diff(neighbors[span]) > 0).all()
                for dst, weight in zip(neighbors[span], weights[span], strict=True):
                    arcs[*adjacency.direction[:2], src, ids[dst]] = weight
    return arcs


def walk_rows(run, model="main"):
    return read_array(run.walks(model).folder, run.walks(model).output.walks)


def walks_of(run, model="main"):
    ids = [each for _, each in nodes_of(run)]
    return [tuple(ids[row] for row in walk if row >= 0) for walk in walk_rows(run, model).tolist()]


def quarantine_of(run):
    parts = [read_table(run.validate.folder, part) for part in run.validate.output.rejected]
    return pa.concat_tables(parts).to_pylist() if parts else []
