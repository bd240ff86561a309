"""A throwaway Airflow. It is only ever run in child processes, since importing it reconfigures logging."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

DAGS = Path(__file__).parents[2] / "dags"


class Airflow:
    def __init__(self, folder: Path) -> None:
        self.folder, self.configs = folder, folder / "configs"
        self.configs.mkdir()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
            "AIRFLOW_HOME": str(folder / "home"),
            "AIRFLOW__CORE__DAGS_FOLDER": str(DAGS),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "GRAPHMILL_CONFIGS": str(self.configs),
        }

    def add_config(self, file: str, **settings: object) -> None:
        config = {
            "name": Path(file).stem,
            "workdir": "../work",
            "edges": {"link": {"path": "../input/{date}/"}},
            "models": {"main": {"algorithm": "deepwalk", "dim": 4}},
            "evaluate": {"holdout": False},  # a refit is one more task to start
            **settings,
        }
        (self.configs / file).write_text(yaml.safe_dump(config))

    def add_day(self, date: str, edges: str) -> None:
        (self.folder / "input" / date).mkdir(parents=True)
        (self.folder / "input" / date / "edges.tsv").write_text(edges)

    def command(self, *arguments: str, expect: int = 0) -> str:
        return self._python("-m", "airflow", *arguments, expect=expect)

    def probe(self, script: str, *arguments: str) -> Any:
        """Run a script of `probes/`, and return the JSON that it writes to its first argument."""
        result = self.folder / "probe.json"
        self._python(str(Path(__file__).parent / "probes" / script), str(result), *arguments)
        return json.loads(result.read_text())

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with closing(sqlite3.connect(self.folder / "home/airflow.db")) as database, database:
            return database.execute(sql, parameters).fetchall()

    def _python(self, *arguments: str, expect: int = 0) -> str:
        done = subprocess.run(
            [sys.executable, *arguments],
            env=self.env,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == expect, done.stdout[-6000:]
        return done.stdout
