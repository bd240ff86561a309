"""From text to sorted CSR shards, beside DuckDB as a floor for one machine. `python -m benchmarks.graph`

DuckDB merges duplicates, numbers the nodes by degree and sorts the arcs, all in memory. It checks no row and stores
nothing. graphmill's fixed cost is that of the same command on a few rows.
"""

import argparse
import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks.power_law import write_edges
from benchmarks.results import report
from benchmarks.trial import Trial, open_run
from graphmill.runtime.usage import usable_cores

_READ = """
CREATE TABLE edges AS SELECT least(src, dst) AS src, greatest(src, dst) AS dst, count(*) AS weight
FROM read_csv($files, delim = '\t', header = false, columns = {'src': $type, 'dst': $type}) GROUP BY ALL
"""
_BUILD = """
CREATE TABLE nodes AS SELECT id, (row_number() OVER (ORDER BY count(*) DESC, id) - 1)::INTEGER AS row
FROM (SELECT src AS id FROM edges UNION ALL SELECT dst FROM edges) GROUP BY id;
CREATE TABLE numbered AS SELECT a.row AS src, b.row AS dst, weight
FROM edges JOIN nodes a ON src = a.id JOIN nodes b ON dst = b.id;
CREATE TABLE arcs AS FROM (FROM numbered UNION ALL SELECT dst, src, weight FROM numbered WHERE src <> dst)
ORDER BY src % 10, src, dst;
"""


def with_duckdb(files: Path, id_type: str) -> tuple[float, int]:
    """The seconds, and the number of edges."""
    started = time.monotonic()
    with duckdb.connect(config={"threads": usable_cores()}) as database:
        database.execute(_READ, {"files": f"{files}/*", "type": {"int": "BIGINT", "string": "VARCHAR"}[id_type]})
        database.execute(_BUILD)
        [(count,)] = database.execute("SELECT count(*) FROM edges").fetchall()
        return time.monotonic() - started, count


def with_graphmill(files: Path, id_type: str, **settings: object) -> tuple[float, int]:
    trial = Trial(Path(tempfile.mkdtemp(dir=files.parent)))
    spark = {"master": f"local[{usable_cores()}]"}  # so that a few rows start Spark too
    edges = {"link": {"path": str(files)}}
    trial.configure({"main": {"algorithm": "line"}}, edges=edges, id_type=id_type, spark=spark, **settings)
    return trial.execute("graph"), open_run(trial.config).final.graph.stats["num_edges"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--json", type=Path)
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        write_edges(few := Path(scratch, "few"), 100, 100, 500, 0)
        write_edges(files := Path(scratch, "link"), arguments.rows // 5, arguments.rows // 5, arguments.rows, 0)
        fixed, _ = with_graphmill(few, "int")
        for id_type in ("int", "string"):
            (seconds, count), (floor, expected) = with_graphmill(files, id_type), with_duckdb(files, id_type)
            assert count == expected, f"graphmill has {count:,} edges, and DuckDB {expected:,}"
            times = {"graphmill": seconds, "of which fixed": fixed, "DuckDB": floor, "ratio": (seconds - fixed) / floor}
            times["with a holdout"], count = with_graphmill(files, id_type, evaluate={"holdout": "link"})
            assert count == expected, f"the refit has {count:,} edges, and DuckDB {expected:,}"
            rows.append({"id_type": id_type, **{name: round(each, 1) for name, each in times.items()}})
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
