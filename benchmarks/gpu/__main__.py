"""Speed and quality on a GPU, beside the same host's CPU and PyTorch Geometric: `python -m benchmarks.gpu [PART ...]`.

It makes its own graphs and walks, so it needs no Java, Spark or Airflow.
"""

import argparse
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks.gpu import beside_training, training
from benchmarks.results import report
from graphmill.config.train import Train
from graphmill.errors import GraphmillError, require_extra
from graphmill.runtime.usage import usable_cores
from graphmill.train.devices import choose_devices

PARTS = {
    "walks": training.walks,
    "public": training.public_graphs,
    "neural": training.neural_models,
    "prone": beside_training.spectral,
    "lists": beside_training.lists,
}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; none means all")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu tries the benchmark out")
    parser.add_argument("--cards", type=int, default=1, help="for graphmill's training")
    parser.add_argument("--nodes", type=int, default=1_000_000, help="in the generated graph")
    parser.add_argument("--graphs", type=Path, nargs="+", default=[], help="folders of public graphs, for `public`")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}. Choose from {', '.join(PARTS)}")
    return options


def _measure(options: argparse.Namespace) -> None:
    require_extra("bench", "torch_geometric")
    choose_devices(Train(device=options.device, processes=options.cards))
    rows = []
    for part in options.parts or PARTS:
        # A run that fails leaves this folder, since its message may point to a log there.
        folder = Path(tempfile.mkdtemp(prefix="graphmill-benchmark-"))
        for result in PARTS[part](folder, options):
            rows.append(result._asdict())
            print(*result, sep=", ", file=sys.stderr)
        shutil.rmtree(folder)
    on_card = options.device == "cuda"
    packages = ["torch", "torch-geometric", *(["triton"] if on_card else [])]
    card = torch.cuda.get_device_name() if on_card else "no GPU"
    print(card, f"{usable_cores()} cores", *(f"{name} {version(name)}" for name in packages), sep=", ", end="\n\n")
    if rows:
        report(rows, options.json)


def main() -> None:
    try:
        _measure(_parse())
    except GraphmillError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
