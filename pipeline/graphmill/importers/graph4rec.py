"""A PGL Graph4Rec config."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.importers.census import Census, take_census
from graphmill.importers.graph4rec_paths import convert_metapath, ends_of
from graphmill.importers.ledger import Imported, Ledger
from graphmill.importers.sources import as_name, locate, read_settings
from graphmill.ingest.read import list_files
from graphmill.ingest.read.formats import sniff

_COPIED = {
    "embed_size": "dim",
    "walk_len": "walk_length",
    "walk_times": "walks_per_node",
    "win_size": "window",
    "neg_num": "negatives",
    "epochs": "epochs",
}
_NOT_NEEDED = {
    "shard_num": "the graph is sharded to fit the data",
    "num_nodes": "counted in each run",
    "lr": "a rate for Adam does not suit SGD, so learning_rate keeps its default",
    "output_dir save_dir log_dir": "results, checkpoints and logs go under workdir",
    "dataset_type collatefn lazy_mode num_workers": "graphmill has its own loader",
    "batch_node_size batch_pair_size pair_stream_shuffle_size": "graphmill batches and shuffles pairs itself",
    "files2saved": "each version holds the settings that made it",
    "log_steps save_steps": "progress and checkpoints go by the clock (train.checkpoint_seconds)",
}
_GNN_SETTINGS = ("sage_layer_type", "sample_num_list", "res_alpha", "interact_mode", "hidden_size")
_EDGE_FILE = {"header": False, "separator": "tab"}
_SNIFFED_FILES = 8


def import_graph4rec(file: Path) -> Imported:
    ledger = Ledger(str(file), read_settings(file, "Graph4Rec"))
    folder = file.absolute().parent
    folders = [Path.cwd(), folder, folder.parent]  # its own configs lie one folder below where it is run
    symmetry = ledger.get("symmetry", bool, False)
    ledger.mapped("symmetry", f"edges.*.directed: {str(not symmetry).lower()}")
    edges = _edges(ledger, folders, symmetry)
    name = as_name(ledger.get("task_name", str, file.stem))
    ledger.mapped("task_name", f"name: {name}")
    document: dict[str, Any] = {
        "name": name,
        "edges": edges,
        "nodes": _nodes(ledger, folders, edges),
        "models": {"main": _model(ledger, edges, symmetry)},
        "export": {"formats": ["parquet", "graph4rec"]},
    }
    for settings, why in _NOT_NEEDED.items():
        ledger.not_needed(settings.split(), why)
    if census := take_census(document, ledger):
        _compare(ledger, census, document)
    _add_weights(ledger, edges)
    return ledger.close(document)


def _named_paths(ledger: Ledger, setting: str, text: str, folders: list[Path]) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for number, entry in enumerate(filter(str.strip, text.split(",")), 1):
        name, _, path = (part.strip() for part in entry.partition(":"))
        if not (name and path) or path.startswith("//"):
            raise InputError(f"{ledger.source}: entry {number} of {setting} is not name:path. Write it so.")
        paths.setdefault(name, []).append(locate(path, folders))
    return paths


def _edges(ledger: Ledger, folders: list[Path], symmetry: bool) -> dict[str, dict[str, Any]]:
    text = ledger.require("etype2files", "it names the edge files")
    edges = {}
    for name, paths in _named_paths(ledger, "etype2files", text, folders).items():
        src_type, dst_type = ends_of(name, ledger.source)
        edges[name] = {"path": paths, **_EDGE_FILE, "src_type": src_type, "dst_type": dst_type}
        edges[name]["directed"] = not symmetry
    ledger.mapped("etype2files", f"edges: {', '.join(edges)}")
    return edges


def _nodes(ledger: Ledger, folders: list[Path], edges: dict[str, dict[str, Any]]) -> dict[str, Any]:
    types = {relation[end] for relation in edges.values() for end in ("src_type", "dst_type")}
    nodes = {}
    for kind, paths in _named_paths(ledger, "ntype2files", ledger.get("ntype2files", str, ""), folders).items():
        if kind in types:
            nodes[kind] = {"path": paths, "format": "graph4rec_nodes", "id": "id", "where": {"type": kind}}
        else:
            ledger.warn(f'ntype2files has the type "{kind}", which no edge type joins, so it is left out.')
    ledger.mapped("ntype2files", f"nodes: {', '.join(nodes) or 'none'}")
    return nodes


def _model(ledger: Ledger, edges: dict[str, dict[str, Any]], symmetry: bool) -> dict[str, Any]:
    texts = [text.strip() for text in ledger.get("meta_path", str, "").split(";") if text.strip()]
    model: dict[str, Any] = {"algorithm": "metapath2vec" if texts else "deepwalk"}
    for theirs, ours in _COPIED.items():
        if (value := ledger.find(theirs, int)) is not None:
            model[ours] = value
        ledger.mapped(theirs, f"models.main.{ours}: {'the default' if value is None else value}")
    if texts:
        length = model.get("walk_length", 40)
        model["metapaths"] = [convert_metapath(text, edges, symmetry, length, ledger) for text in texts]
    ledger.mapped("meta_path", "models.main.metapaths" if texts else "none, so walks take any relation")

    if ledger.find("warm_start_from", str):
        model["warm_start"] = True
        ledger.mapped("warm_start_from", "models.main.warm_start: true")
        ledger.warn("warm_start_from: that checkpoint is not read. Each run after the first starts from the last.")
    ledger.not_needed(["warm_start_from"], "not set")
    _judge_model_type(ledger, model["algorithm"])
    return model


def _judge_model_type(ledger: Ledger, algorithm: str) -> None:
    model_type = ledger.get("model_type", str, "WalkBasedModel")
    if model_type == "WalkBasedModel":
        ledger.mapped("model_type", f"models.main.algorithm: {algorithm}")
        ledger.not_needed(_GNN_SETTINGS, "only a GNN uses it")
    else:
        ledger.unsupported(["model_type", *_GNN_SETTINGS], f"there is no GNN: {algorithm} is trained instead")
        ledger.warn(
            f"model_type {model_type} is not supported. The config trains {algorithm} on the same walks: one vector "
            "for each node, with no aggregation over neighbours. That is another model, so compare its quality."
        )
    for setting in ("slots", "nfeat_info"):
        if ledger.given.get(setting):
            ledger.unsupported([setting], "features are not used: vectors are learnt from the edges alone")
        ledger.not_needed([setting], "empty")


def _compare(ledger: Ledger, census: Census, document: dict[str, Any]) -> None:
    if census.fits_int64:
        document["id_type"] = "int"
    for kind in [kind for kind in document["nodes"] if not census.listed[kind]]:
        del document["nodes"][kind]
        ledger.warn(f'ntype2files: no row has the type "{kind}", so its nodes are taken from the edges alone.')
    typed = ledger.find("num_nodes", int)
    table_rows = None if census.max_id is None else census.max_id + 1
    if typed not in (None, census.num_nodes, table_rows):
        needed = f" A table indexed by ID needs {table_rows} rows." if table_rows else ""
        ledger.warn(f"num_nodes is {typed}, but {census}.{needed} graphmill counts them in each run.")


def _add_weights(ledger: Ledger, edges: dict[str, dict[str, Any]]) -> None:
    """Nothing in the config says whether the files have a third column."""
    options = FileOptions.model_validate(_EDGE_FILE)
    for name, relation in edges.items():
        widths = set()
        with suppress(InputError, OSError):  # the census has said why
            files = [file for path in relation["path"] for file in list_files(path)[:_SNIFFED_FILES]]
            widths = {len(sniff(file.url, options, {})[0].names) for file in files}
        if not widths:
            ledger.warn(f"if the files of {name} have a third column of weights, add weight: 2 to edges.{name}.")
        elif max(widths) > 2:
            relation["weight"] = 2
