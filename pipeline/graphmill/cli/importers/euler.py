"""The flags of a `tf_euler` command. Where one is left out, Euler's default holds."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from graphmill.cli.importers import euler_gnn
from graphmill.cli.importers.counts import DataCounts, count_data
from graphmill.cli.importers.mapping_log import Imported, MappingLog
from graphmill.cli.importers.sources import listed_urls, locate
from graphmill.config.files import FileOptions
from graphmill.errors import InputError, suggest
from graphmill.ingest.read import list_files
from graphmill.ingest.read.formats import sniff

_SWITCHES = ("--xent_loss", "--sigmoid_loss", "--concat", "--use_residual")
_WALK_MODELS = ("deepwalk", "randomwalk", "node2vec")
_OTHER_MODELS = ("lshne", "saved_embedding")
_WALK_FLAGS = ("--walk_len", "--walk_p", "--walk_q", "--left_win_size", "--right_win_size")
_NOT_NEEDED = {
    "--mode": "each run trains, and then saves the embeddings",
    "--model_dir": "results and checkpoints go under workdir",
    "--num_epochs": "Euler's epoch is one sample for each ID, so epochs keeps its default",
    "--learning_rate --optimizer": "training is by SGD, with a default rate to suit it",
    "--batch_size": "graphmill batches pairs itself",
    "--xent_loss": "the loss is always cross-entropy against sampled negatives",
    "--log_steps": "progress goes by the clock",
    "--ps_hosts --euler_zk_addr --euler_zk_path": "there is no parameter server or ZooKeeper",
    "--worker_hosts --job_name --task_index": "the config trains on one host. For more, see train.hosts",
}
_FLAG = re.compile(r"--?([A-Za-z_][\w.-]*)(?:=(.*))?", re.DOTALL)
_LAUNCHER = re.compile(r"(.*/)?(python[\d.]*|[\w.]+\.py)|-m|-u|tf_euler")


def import_euler(words: Sequence[str]) -> Imported:
    flags, warnings = parse_flags(words, _SWITCHES)
    mapping = MappingLog("the Euler flags", flags)
    mapping.warnings += warnings
    paths = _graph_files(locate(mapping.require("--data_dir", "it names the graph"), [Path.cwd()]))
    mapping.mapped("--data_dir", "edges.link and nodes.node, from its JSON files")
    edge_types = [kind.strip() for kind in mapping.get("--all_edge_type", str, "0,1,2").split(",") if kind.strip()]
    mapping.mapped("--all_edge_type", f"edges.link.where.type: {', '.join(edge_types)}")
    their_model = mapping.get("--model", str, "graphsage_supervised")
    link = {"path": paths, "format": "euler_edges", "src": "src", "dst": "dst", "weight": "weight", "directed": True}
    document: dict[str, Any] = {
        "name": "euler",
        # An Euler edge does not say what types its ends have, and IDs are one space, so there is one type.
        "edges": {"link": link | {"where": {"type": edge_types}}},
        "nodes": {"node": {"path": paths, "format": "euler_nodes", "id": "id"}},
        "models": {"main": _model(mapping, their_model)},
        "export": {"formats": ["parquet", "euler"]},
    }
    data = count_data(document, mapping)
    if their_model in euler_gnn.MODELS:
        euler_gnn.add_features(mapping, document)
        euler_gnn.add_labels(mapping, document, their_model)
    mapping.not_needed(["--order", *_WALK_FLAGS, *euler_gnn.FLAGS], f"{their_model} does not use it")
    _map_other_settings(mapping)
    _map_max_id(mapping, data, document)
    return mapping.close(document)


def _graph_files(data_dir: str) -> list[str]:
    """Find the JSON among the `.dat` files that Euler made from it."""
    usual = [data_dir if ".json" in data_dir.rpartition("/")[2] else f"{data_dir.rstrip('/')}/*.json"]
    if not (urls := listed_urls(data_dir)):
        return usual
    graphs = [url for url in urls if not url.endswith(".dat") and _is_graph(url)]
    if not graphs:
        raise InputError(
            f"{data_dir}: holds no graph in Euler's JSON, and its binary .dat files cannot be read.\n"
            "Point --data_dir at the JSON that they were made from."
        )
    # A glob goes on working when tomorrow's graph has more parts.
    globbed = [file.url for file in list_files(usual[0]) if not file.url.endswith("meta.json")]
    return usual if globbed == graphs else graphs


def _is_graph(url: str) -> bool:
    try:
        return "euler" in sniff(url, FileOptions(), {}).facts()
    except InputError:
        return False


def _model(mapping: MappingLog, their_model: str) -> dict[str, Any]:
    if their_model not in (known := ("line", *_WALK_MODELS, *euler_gnn.MODELS, *_OTHER_MODELS)):
        raise InputError(f'--model: Euler has no model "{their_model}". {suggest(their_model, known)}')
    dim = mapping.get("--dim", int, 256)
    mapping.mapped("--dim", f"models.main.dim: {dim}")
    model = (euler_gnn.gnn_model if their_model in euler_gnn.MODELS else _skip_gram)(mapping, their_model, dim)
    mapping.mapped("--model", f"models.main.algorithm: {model['algorithm']}")
    return model


def _skip_gram(mapping: MappingLog, their_model: str, dim: int) -> dict[str, Any]:
    model: dict[str, Any] = {"algorithm": "deepwalk", "dim": dim, "negatives": mapping.get("--num_negs", int, 5)}
    mapping.mapped("--num_negs", f"models.main.negatives: {model['negatives']}")
    if their_model == "line":
        model |= {"algorithm": "line", "order": mapping.get("--order", int, 1)}
        mapping.mapped("--order", f"models.main.order: {model['order']}")
    elif their_model in _WALK_MODELS:
        model |= _walks(mapping, their_model)
    else:
        mapping.unsupported(["--model", *euler_gnn.FLAGS], "deepwalk is trained instead")
        mapping.warn(
            f"--model {their_model} is not supported. The config trains deepwalk: one vector for each node, from the "
            "edges alone, with no features and no labels. That is another model, so compare its quality."
        )
    return model


def _walks(mapping: MappingLog, their_model: str) -> dict[str, Any]:
    steps = mapping.get("--walk_len", int, 5)
    mapping.mapped("--walk_len", f"models.main.walk_length: {steps + 1}, which counts nodes and not steps")
    sides = {flag: mapping.get(flag, int, 5) for flag in ("--left_win_size", "--right_win_size")}
    walks: dict[str, Any] = {"walk_length": steps + 1, "window": max(sides.values())}
    for flag, size in sides.items():
        if size < walks["window"]:
            mapping.unsupported([flag], f"the window is the same on both sides: {walks['window']}")
        mapping.mapped(flag, f"models.main.window: {size}")
    # Euler uses p and q under all three names.
    biases = {name: mapping.get(f"--walk_{name}", float, 1.0) for name in "pq"}
    if their_model == "node2vec" or set(biases.values()) != {1.0}:
        walks |= {"algorithm": "node2vec", **biases}
        for name, value in biases.items():
            mapping.mapped(f"--walk_{name}", f"models.main.{name}: {value}")
    mapping.not_needed(["--walk_p", "--walk_q"], "1 is an unbiased walk")
    return walks


def _map_other_settings(mapping: MappingLog) -> None:
    mode = mapping.get("--mode", str, "train")
    if mode not in (modes := ("train", "evaluate", "save_embedding")):
        raise InputError(f'--mode: Euler has no mode "{mode}". {suggest(mode, modes)}')
    if mode == "evaluate":
        mapping.unsupported(["--mode", "--id_file"], "the config trains and saves embeddings, and scores no ID file")
    mapping.not_needed(["--id_file"], "only --mode evaluate uses it")
    if not mapping.get("--xent_loss", bool, True):
        mapping.unsupported(["--xent_loss"], _NOT_NEEDED["--xent_loss"])
    for flag in ("--all_node_type", "--train_node_type"):
        if mapping.get(flag, int, -1) != -1:
            mapping.unsupported([flag], "nodes of every type are trained on and serve as negatives")
        mapping.not_needed([flag], "-1 means every type")
    mapping.unsupported(["--flagfile"], "it is not read. Give its flags on the command line")
    for flags, why in _NOT_NEEDED.items():
        mapping.not_needed(flags.split(), why)


def _map_max_id(mapping: MappingLog, data: DataCounts | None, document: dict[str, Any]) -> None:
    declared = mapping.get("--max_id", int, -1)
    largest = data.max_id if data else None
    if data and declared >= 0 and declared != largest:
        mapping.warn(f"--max_id is {declared}, but {data}.")
    if declared >= 0 and (not data or (data.fits_int64 and declared >= (largest or 0))):
        document["max_id"] = declared
        mapping.mapped("--max_id", f"max_id: {declared}, which rejects larger IDs. Remove it to let the graph grow")
    elif data and data.fits_int64:
        document["id_type"] = "int"
    mapping.not_needed(["--max_id"], "left out: the largest ID is found in each run")


def parse_flags(words: Sequence[str], switches: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Parse as TensorFlow does. Returns the values by `--name`, and warnings. `switches` take no separate value."""
    flags: dict[str, str] = {}
    warnings = []
    remaining = list(words)
    while remaining and _LAUNCHER.fullmatch(remaining[0]):
        remaining.pop(0)
    last = "the start"
    while remaining:
        if not (found := _FLAG.fullmatch(remaining.pop(0))):
            warnings.append(f"a word after {last} belongs to no flag, so it has no effect, as in Euler.")
            continue
        name, value = f"--{found[1]}", found[2]
        if value is None:
            if (negated := f"--{found[1].removeprefix('no')}") != name and negated in switches:
                name, value = negated, "false"
            elif name in switches or not remaining or _FLAG.fullmatch(remaining[0]):
                value = "true" if name in switches else ""
            else:
                value = remaining.pop(0)
        if flags.get(name, value) != value:
            warnings.append(f"{name} is given twice, and the last one counts.")
        flags[name], last = value, name
    return flags, warnings
