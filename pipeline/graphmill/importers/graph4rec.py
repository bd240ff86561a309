"""A PGL Graph4Rec config."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.importers.census import Census, distinct_cells, take_census
from graphmill.importers.graph4rec_models import convert_models, ends_of
from graphmill.importers.ledger import Imported, Ledger
from graphmill.importers.sources import locate, read_settings
from graphmill.ingest.read import list_files
from graphmill.ingest.read.formats import sniff

_NOT_NEEDED = {
    "shard_num": "the graph is sharded to fit the data",
    "num_nodes": "counted in each run",
    "output_dir save_dir log_dir": "results, checkpoints and logs go under workdir",
    "dataset_type collatefn lazy_mode num_workers": "graphmill has its own loader",
    "batch_node_size batch_pair_size pair_stream_shuffle_size": "graphmill batches and shuffles pairs itself",
    "files2saved": "each version holds the settings that made it",
    "log_steps save_steps": "progress and checkpoints go by the clock (train.checkpoint_seconds)",
}
_EDGE_FILE = {"header": False, "separator": "tab"}
_SNIFFED_FILES = 8


def import_graph4rec(file: Path) -> Imported:
    ledger = Ledger(str(file), read_settings(file, "Graph4Rec"))
    folder = file.absolute().parent
    folders = [Path.cwd(), folder, folder.parent]  # its own configs lie one folder below where it is run
    symmetry = ledger.get("symmetry", bool, False)
    ledger.mapped("symmetry", f"edges.*.directed: {str(not symmetry).lower()}")
    edges = _edges(ledger, folders, symmetry)
    # It has to be usable as a DAG ID and as a folder name.
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", ledger.get("task_name", str, file.stem)).strip("_-")[:64] or "imported"
    ledger.mapped("task_name", f"name: {name}")
    document: dict[str, Any] = {
        "name": name,
        "edges": edges,
        "nodes": _nodes(ledger, folders, edges),
        "models": convert_models(ledger, edges, symmetry),
        "export": {"formats": ["parquet", "graph4rec"]},
    }
    for settings, why in _NOT_NEEDED.items():
        ledger.not_needed(settings.split(), why)
    if census := take_census(document, ledger):
        _compare(ledger, census, document)
    _add_weights(ledger, edges)
    _add_features(ledger, document)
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


def _add_features(ledger: Ledger, document: dict[str, Any]) -> None:
    if ledger.given.get("nfeat_info"):
        ledger.unsupported(["nfeat_info"], "only slots are read. Name other columns under features")
    given = ledger.given.get("slots") or []
    slots = {str(each).strip() for each in (given if isinstance(given, list) else str(given).split(","))}
    ledger.not_needed(["nfeat_info"] if slots else ["nfeat_info", "slots"], "empty")
    if not slots:
        return
    seen = {kind: distinct_cells(nodes, "slots", r"([^\s,:]+):") for kind, nodes in document["nodes"].items()}
    features = {kind: nodes | {"bags": ["slots"]} for kind, nodes in document["nodes"].items() if seen[kind] != set()}
    if not features:
        ledger.unsupported(["slots"], "no file of ntype2files has slots")
        ledger.warn("slots is set, but no file of ntype2files has any, so there are no features.")
        return
    document["features"] = features
    ledger.mapped("slots", f"features: {', '.join(features)}, with each slot:value as a category")
    if others := sorted({slot for found in seen.values() for slot in found or ()} - slots):
        ledger.warn(f"the node files also have the slots {', '.join(others[:20])}, and every slot is used.")
    if document["models"]["main"]["algorithm"] in ("deepwalk", "metapath2vec"):
        ledger.warn("slots: a walk model does not train on features. It infers from them the nodes that have no edge.")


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
