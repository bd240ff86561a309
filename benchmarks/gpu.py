"""Training speed and quality on a GPU, beside the CPU path and PyTorch Geometric: `python -m benchmarks.gpu`.

It makes its own graph and walks, so it needs no Java, Spark or Airflow. graphmill's clock covers the whole
training loop: counting visits, filling the tables, reading walks, making pairs and the kernel.
"""

import argparse
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.results import report
from graphmill.cli.selftest import synthetic
from graphmill.config.train import Train
from graphmill.errors import GraphmillError, require_extra
from graphmill.models.skipgram.base import WalkModel
from graphmill.runtime.usage import usable_cores
from graphmill.store.location import Location
from graphmill.store.parts import read_array
from graphmill.train.devices import choose_devices
from graphmill.train.job import WalkJob


class Result(NamedTuple):
    trainer: str
    device: str
    pairs_per_second: float
    quality: float | None = None
    final_loss: float | None = None


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu tries the benchmark out")
    parser.add_argument("--cards", type=int, default=1, help="for graphmill; the peer uses one")
    parser.add_argument("--nodes", type=int, default=1_000_000, help="in the graph")
    parser.add_argument("--dim", type=int, default=128, help="of the vectors")
    parser.add_argument("--negatives", type=int, default=5, help="for each pair")
    parser.add_argument("--walks-per-node", type=int, default=10, help="of 40 nodes each")
    parser.add_argument("--epochs", type=int, default=3, help="passes over the walks")
    parser.add_argument(
        "--peer-batches",
        type=int,
        nargs="+",
        default=[1280, 5120],
        help="walks in a step; the fastest counts",
    )
    parser.add_argument("--peer-seconds", type=float, default=5, help="for each batch size")
    parser.add_argument("--json", type=Path)
    return parser.parse_args()


def _measure_ours(job: WalkJob, graph: synthetic.Graph) -> Result:
    trained = synthetic.train(job)
    metrics, quality = trained.metrics, synthetic.quality(synthetic.read_vectors(job, trained), graph)
    speed = metrics["pairs"] / metrics["seconds"]
    return Result("graphmill", metrics["device"], speed, quality, metrics["losses"][-1][1])


def _measure_peer(job: WalkJob, device: torch.device, batches: list[int], seconds: float) -> Result:
    from benchmarks import pyg

    assert isinstance(job.model, WalkModel)
    walks = read_array(Location(job.walks_url), job.walks.walks)
    speeds = [pyg.pairs_per_second(walks, job.num_nodes, job.model, device, each, seconds) for each in batches]
    return Result("PyTorch Geometric", device.type, max(speeds))


def _measure(options: argparse.Namespace) -> list[Result]:
    require_extra("bench", "torch_geometric")
    settings = {"device": options.device, "processes": options.cards, "max_restarts": 0}
    device = choose_devices(Train.model_validate(settings))[0]
    # A run that fails leaves this folder, since its message may point to a log there.
    folder = Path(tempfile.mkdtemp(prefix="graphmill-benchmark-"))
    model = {key: getattr(options, key) for key in ("dim", "negatives", "walks_per_node", "epochs")}
    job, graph = synthetic.make_job(folder, {"algorithm": "deepwalk", **model}, settings, options.nodes)
    results = [_measure_ours(job, graph)]
    if device.type == "cuda":
        results.append(_measure_ours(synthetic.retarget(job, folder / "cpu", {"device": "cpu"}), graph))
    # Last, because this process keeps the card's memory that the peer has used.
    results.append(_measure_peer(job, device, options.peer_batches, options.peer_seconds))
    shutil.rmtree(folder)
    packages = ["torch", "torch-geometric", *(["triton"] if device.type == "cuda" else [])]
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU"
    print(card, f"{usable_cores()} cores", *(f"{name} {version(name)}" for name in packages), sep=", ", end="\n\n")
    return results


def main() -> None:
    options = _parse()
    try:
        results = _measure(options)
    except GraphmillError as error:
        sys.exit(f"error: {error}")
    rows = [
        {
            "trainer": each.trainer,
            "device": each.device,
            "million pairs/s": round(each.pairs_per_second / 1e6, 2),
            "times the peer": round(each.pairs_per_second / results[-1].pairs_per_second, 1),
            "quality": "" if each.quality is None else round(each.quality, 3),
            "final loss": "" if each.final_loss is None else round(each.final_loss, 3),
        }
        for each in results
    ]
    report(rows, options.json)


if __name__ == "__main__":
    main()
