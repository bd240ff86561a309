"""What sharding costs: the same training on 1, 2, 4 and 8 CPU ranks. `python -m benchmarks.ranks`"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.results import report
from graphmill.cli.selftest.synthetic import make_job, quality, read_vectors, retarget, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=50_000)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as scratch:
        walked, graph = make_job(Path(scratch), {"algorithm": "deepwalk"}, {}, arguments.nodes)
        for ranks in arguments.ranks:
            job = retarget(walked, Path(scratch, str(ranks)), {"device": "cpu", "processes": ranks})
            trained = train(job)
            metrics = trained.metrics
            rows.append(
                {
                    "ranks": ranks,
                    "million pairs": round(metrics["pairs"] / 1e6),
                    "seconds": round(metrics["seconds"], 1),
                    "CPU seconds": round(metrics["cpu_seconds"], 1),
                    "CPU against the first": round(metrics["cpu_seconds"] / rows[0]["CPU seconds"], 2) if rows else 1.0,
                    "table MB a rank": round(metrics["table_bytes_per_rank"] / 1e6, 1),
                    "quality": round(quality(read_vectors(job, trained), graph), 3),
                }
            )
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
