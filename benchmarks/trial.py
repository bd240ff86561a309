"""A config in a scratch folder, run by the real command."""

import datetime as dt
import gzip
import json
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import yaml

import graphmill
from graphmill.config.loader import load_config
from graphmill.runner.plan import start_run
from graphmill.store.run import Run

DATE = "2026-01-01"


def read_rows(path: Path) -> list[list[str]]:
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        return [line.rstrip("\n").split("\t") for line in file]


def open_run(config: Path) -> Run:
    return start_run(load_config(config), dt.date.fromisoformat(DATE))


@dataclass
class Trial:
    folder: Path
    ranks: int = 1
    overrides: dict[str, Any] = field(default_factory=dict)  # for the model called main
    seconds: float = 0.0

    @property
    def config(self) -> Path:
        return self.folder / "bench.yaml"

    @property
    def home(self) -> Path:
        return self.folder / "work/bench"

    @property
    def live(self) -> Path:
        return self.home / json.loads((self.home / "current.json").read_text())["path"]

    def write(self, name: str, rows: list[Any]) -> str:
        (self.folder / name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
        return name

    def configure(self, models: dict[str, Any], **settings: Any) -> None:
        models = models | {"main": models["main"] | self.overrides}
        document = {"name": "bench", "models": models, "train": {"processes": self.ranks}, **settings}
        self.config.write_text(yaml.safe_dump(document))

    def run(self, models: dict[str, Any], **settings: Any) -> None:
        self.configure(models, **settings)
        self.seconds = self.execute()

    def execute(self, until: str = "publish") -> float:
        started = time.monotonic()
        subprocess.run(self.command("run", f"--date={DATE}", f"--until={until}"), check=True, stdout=sys.stderr)
        return time.monotonic() - started

    def command(self, name: str, *arguments: object) -> list[str]:
        return [sys.executable, "-m", "graphmill", name, str(self.config), *map(str, arguments)]

    def stats(self) -> dict[str, Any]:
        return json.loads((self.live / "stats.json").read_text())

    def metrics(self, model: str = "main") -> dict[str, Any]:
        return json.loads((self.live / model / "metrics.json").read_text())

    def load(self, model: str = "main", relation: str | None = None) -> graphmill.Embeddings:
        return graphmill.load(self.home, model, relation=relation)

    def lists(self, name: str, model: str = "main") -> dict[str, list[str]]:
        rows = pq.read_table(self.live / model / "topk" / name, columns=["id", "neighbors"]).to_pylist()
        return {row["id"]: row["neighbors"] for row in rows}
