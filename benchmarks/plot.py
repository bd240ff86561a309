"""Training time against quality. `python -m benchmarks.plot RESULTS.json ... --out FILE.png`

Each file is from `benchmarks.skipgram --json`, and gets a panel.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

_STYLES = {"graphmill": "C0o-", "graphmill, with start-up": "C0o:", "gensim": "C1s-", "GRAPE": "C2^-"}


def draw(panel: Axes, rows: list[dict[str, Any]]) -> None:
    quality = list(rows[0])[-2]
    for trainer, style in _STYLES.items():
        points = [(row["seconds"], row[quality]) for row in rows if row["trainer"] == trainer]
        panel.plot(*zip(*points, strict=True), style, label=trainer)
    counts = ", ".join(dict.fromkeys(str(row["walks a node"]) for row in rows))
    panel.set(title=f"{rows[0]['graph']}: {counts} walks a node", xlabel="seconds", ylabel=quality, xscale="log")
    panel.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    panel.xaxis.set_major_formatter(ScalarFormatter())
    panel.grid(alpha=0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    figure = Figure((4.6 * len(arguments.results), 3.4), dpi=110, layout="constrained")
    [panels] = figure.subplots(1, len(arguments.results), squeeze=False)
    for panel, path in zip(panels, arguments.results, strict=True):
        draw(panel, json.loads(path.read_text()))
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=len(_STYLES), frameon=False)
    figure.savefig(arguments.out)


if __name__ == "__main__":
    main()
