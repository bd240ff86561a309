"""Quality against seconds. `python -m benchmarks.plot RESULTS.json ... --out FILE.png`

Each file is from `benchmarks.time_to_quality --json`, and gets a panel.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

_STYLES = {
    "graphmill deepwalk": "C0o-",
    "graphmill prone": "C0D",
    "graphmill fastrp": "C0*",
    "gensim": "C1s-",
    "GRAPE": "C2^-",
    "PecanPy": "C3v-",
    "Spark MLlib": "C4P-",
}


def draw(panel: Axes, rows: list[dict[str, Any]]) -> None:
    quality = list(rows[0])[-2]
    for tool, style in _STYLES.items():
        own = sorted((row for row in rows if row["tool"] == tool), key=lambda row: row["seconds"])
        panel.plot([row["seconds"] for row in own], [row[quality] for row in own], style, label=tool, markersize=7)
        for row in own:
            point = row["seconds"], row[quality]
            panel.annotate(row["walks a node"], point, (5, -10), textcoords="offset points", fontsize=8)
    panel.set(title=rows[0]["graph"], xlabel="seconds from file to vectors", ylabel=quality, xscale="log")
    panel.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    panel.xaxis.set_major_formatter(ScalarFormatter())
    panel.margins(0.08)
    panel.grid(alpha=0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    figure = Figure((4.8 * len(arguments.results), 4.2), dpi=110, layout="constrained")
    [panels] = figure.subplots(1, len(arguments.results), squeeze=False)
    for panel, path in zip(panels, arguments.results, strict=True):
        draw(panel, json.loads(path.read_text()))
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(arguments.out)


if __name__ == "__main__":
    main()
