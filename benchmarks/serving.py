"""A million lists into each sink, and a look-up among ten million IDs. `python -m benchmarks.serving`

The servers run on the same cores. Beside each load is its floor: the time that Python takes to decode the same files.
"""

import argparse
import datetime as dt
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import servers
from benchmarks.results import report
from benchmarks.trial import Trial
from graphmill.config.loader import load_config
from graphmill.report.site import Site
from graphmill.store.directory import directory_files
from graphmill.store.location import Location
from graphmill.store.manifest import PublishedModel, VersionManifest
from graphmill.store.parts import parquet_bytes
from graphmill.store.records import write_file
from graphmill.store.versions import Versions

_PART_ROWS = 50_000
MODELS = {"main": {"algorithm": "popular", "topk": {"similar": {}}}}


def _names(numbers: Any) -> pa.Array:
    return pc.binary_join_element_wise("node-", pa.array(numbers).cast(pa.string()), "")


def publish_lists(home: Path, date: str, count: int, k: int = 20, num_ids: int = 0) -> str:
    """Publish a made-up version. Its lists start with the day of the month, and its directory has `num_ids` nodes."""
    versions, day = Versions(Location(str(home))), dt.date.fromisoformat(date)
    folder, files = versions.folder(version := versions.reserve(day, date)), []
    random = np.random.default_rng(day.day)
    ids = _names(random.permutation(max(count, num_ids)))
    for number, start in enumerate(range(0, count, _PART_ROWS)):
        neighbors = random.integers(len(ids), size=(min(_PART_ROWS, count - start), k))
        neighbors[:, 0], offsets = day.day, np.arange(0, neighbors.size + 1, k, dtype=np.int32)
        columns = {"neighbors": _names(neighbors.ravel()), "scores": random.random(neighbors.size, np.float32)}
        lists = {name: pa.ListArray.from_arrays(offsets, values) for name, values in columns.items()}
        table = pa.table({"id": ids[start : start + len(neighbors)], **lists})
        files.append(write_file(folder, f"main/topk/similar/part-{number:05d}.parquet", parquet_bytes(table)))
    for path, data in directory_files("node", pa.chunked_array([ids]), _PART_ROWS, ids) if num_ids else ():
        files.append(write_file(folder, path, data))
    model = PublishedModel(algorithm="popular", dim=0, table_shape="", statuses={}, metric="cosine")
    unused = {"parent": None, "run": "", "stages": [], "day_rows": {}, "volume_accepted": None}
    manifest = VersionManifest(version=version, date=day, models={"main": model}, files=files, **unused)
    versions.publish(version)
    (folder / "manifest.json").write(manifest.to_bytes())
    return version


def _sync(trial: Trial, url: str) -> tuple[float, int]:
    """The seconds and the peak memory of the command."""
    trial.configure(MODELS, edges={"link": {"path": "unused"}}, sinks={"sink": {"url": "${SINK_URL}"}})
    started, peak = time.monotonic(), 0
    with subprocess.Popen(trial.command("sync"), env=os.environ | {"SINK_URL": url}, stdout=sys.stderr) as process:
        while process.poll() is None:
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.05)
    assert process.returncode == 0
    return time.monotonic() - started, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=int, default=1_000_000)
    parser.add_argument("--ids", type=int, default=10_000_000)
    parser.add_argument("--json", type=Path)
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(folder := Path(scratch))
        with servers.postgres(folder / "postgres.log") as database, servers.redis(folder / "redis.log") as cache:
            for date, what in (("2026-01-01", "first load"), ("2026-01-02", "next version")):
                publish_lists(trial.home, date, arguments.lists, num_ids=arguments.ids * (what != "first load"))
                for name, url in (("Postgres", f"postgresql://{database}"), ("Redis", f"redis://{cache}")):
                    seconds, peak = _sync(trial, url)
                    rows.append({"work": f"{name}, {what}", "seconds": round(seconds, 1), "MB": round(peak / 1e6)})
        started, parts = time.monotonic(), sorted(trial.live.glob("main/topk/similar/*"))
        last = [pq.read_table(part).to_pydict()["id"][-1] for part in parts]
        rows.append({"work": "decoding the lists", "seconds": round(time.monotonic() - started, 1), "MB": ""})
        times = []
        for id in last:
            started = time.monotonic()
            assert "for the node" in Site(load_config(trial.config), "", "").home_page(id)
            times.append(time.monotonic() - started)
        rows.append({"work": f"slowest of {len(times)} look-ups", "seconds": round(max(times), 2), "MB": ""})
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
