"""`graphmill fit` on 200,000 rows, from the command to its last line. `python -m benchmarks.first_lists DATA`"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.results import report

_ROWS = 200_000


def measure(title: str, log: pd.DataFrame, catalog: Path | None) -> dict[str, Any]:
    """The log's columns are the user, the item and the time."""
    with tempfile.TemporaryDirectory() as folder:
        log.to_csv(path := Path(folder) / "log.csv", index=False)
        flags = [f"--{flag}={column}" for flag, column in zip(("user", "item", "time"), log.columns, strict=True)]
        flags += [f"--out={folder}/out", *([f"--catalog={catalog}"] if catalog else [])]
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "graphmill", "fit", path, *flags], check=True, stdout=sys.stderr)
        seconds = round(time.monotonic() - started)
    users, items, _ = log.nunique()
    return {"log": title, "users": users, "items": items, "catalogue": bool(catalog), "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    retail, beauty = arguments.data / "online-retail", arguments.data / "amazon-beauty"
    purchases = pd.read_csv(retail / "purchases.csv.gz", dtype=str)[["CustomerID", "StockCode", "InvoiceDate"]]
    logs = {
        "Online Retail": (purchases.dropna()[:_ROWS], retail / "items.csv"),
        "Amazon Beauty": (
            pd.read_csv(beauty / "log.tsv.gz", sep="\t")[["user", "item", "time"]],
            beauty / "items.tsv.gz",
        ),
    }
    results = [measure(title, log, each) for title, (log, catalog) in logs.items() for each in (None, catalog)]
    report(results, arguments.json)


if __name__ == "__main__":
    main()
