"""A PGL Graph4Rec config."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphmill.cli.importers.counts import DataCounts, count_data, distinct_cells
from graphmill.cli.importers.graph4rec_models import convert_models, ends_of
from graphmill.cli.importers.mapping_log import Imported, MappingLog
from graphmill.cli.importers.sources import locate, read_settings
from graphmill.config.files import FileOptions
from graphmill.errors import InputError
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
    mapping = MappingLog(str(file), read_settings(file, "Graph4Rec"))
    folder = file.absolute().parent
    folders = [Path.cwd(), folder, folder.parent]  # its own configs lie one folder below where it is run
    symmetry = mapping.get("symmetry", bool, False)
    mapping.mapped("symmetry", f"edges.*.directed: {str(not symmetry).lower()}")
    edges = _edges(mapping, folders, symmetry)
    # It has to be usable as a DAG ID and as a folder name.
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", mapping.get("task_name", str, file.stem)).strip("_-")[:64] or "imported"
    mapping.mapped("task_name", f"name: {name}")
    document: dict[str, Any] = {
        "name": name,
        "edges": edges,
        "nodes": _nodes(mapping, folders, edges),
        "models": convert_models(mapping, edges, symmetry),
        "export": {"formats": ["parquet", "graph4rec"]},
    }
    for settings, why in _NOT_NEEDED.items():
        mapping.not_needed(settings.split(), why)
    if data := count_data(document, mapping):
        _compare(mapping, data, document)
    _add_weights(mapping, edges)
    _add_features(mapping, document)
    return mapping.close(document)


def _named_paths(mapping: MappingLog, setting: str, text: str, folders: list[Path]) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for number, entry in enumerate(filter(str.strip, text.split(",")), 1):
        name, _, path = (part.strip() for part in entry.partition(":"))
        if not (name and path) or path.startswith("//"):
            raise InputError(f"{mapping.source}: entry {number} of {setting} is not name:path. Write it so.")
        paths.setdefault(name, []).append(locate(path, folders))
    return paths


def _edges(mapping: MappingLog, folders: list[Path], symmetry: bool) -> dict[str, dict[str, Any]]:
    text = mapping.require("etype2files", "it names the edge files")
    edges = {}
    for name, paths in _named_paths(mapping, "etype2files", text, folders).items():
        src_type, dst_type = ends_of(name, mapping.source)
        edges[name] = {"path": paths, **_EDGE_FILE, "src_type": src_type, "dst_type": dst_type}
        edges[name]["directed"] = not symmetry
    mapping.mapped("etype2files", f"edges: {', '.join(edges)}")
    return edges


def _nodes(mapping: MappingLog, folders: list[Path], edges: dict[str, dict[str, Any]]) -> dict[str, Any]:
    types = {relation[end] for relation in edges.values() for end in ("src_type", "dst_type")}
    nodes = {}
    for kind, paths in _named_paths(mapping, "ntype2files", mapping.get("ntype2files", str, ""), folders).items():
        if kind in types:
            nodes[kind] = {"path": paths, "format": "graph4rec_nodes", "id": "id", "where": {"type": kind}}
        else:
            mapping.warn(f'ntype2files has the type "{kind}", which no edge type joins, so it is left out.')
    mapping.mapped("ntype2files", f"nodes: {', '.join(nodes) or 'none'}")
    return nodes


def _add_features(mapping: MappingLog, document: dict[str, Any]) -> None:
    if mapping.given.get("nfeat_info"):
        mapping.unsupported(["nfeat_info"], "only slots are read. Name other columns under features")
    given = mapping.given.get("slots") or []
    slots = {str(each).strip() for each in (given if isinstance(given, list) else str(given).split(","))}
    mapping.not_needed(["nfeat_info"] if slots else ["nfeat_info", "slots"], "empty")
    if not slots:
        return
    seen = {kind: distinct_cells(nodes, "slots", r"([^\s,:]+):") for kind, nodes in document["nodes"].items()}
    features = {kind: nodes | {"bags": ["slots"]} for kind, nodes in document["nodes"].items() if seen[kind] != set()}
    if not features:
        mapping.unsupported(["slots"], "no file of ntype2files has slots")
        mapping.warn("slots is set, but no file of ntype2files has any, so there are no features.")
        return
    document["features"] = features
    mapping.mapped("slots", f"features: {', '.join(features)}, with each slot:value as a category")
    if others := sorted({slot for found in seen.values() for slot in found or ()} - slots):
        mapping.warn(f"the node files also have the slots {', '.join(others[:20])}, and every slot is used.")
    if document["models"]["main"]["algorithm"] in ("deepwalk", "metapath2vec"):
        mapping.warn("slots: a walk model does not train on features. It infers from them the nodes that have no edge.")


def _compare(mapping: MappingLog, data: DataCounts, document: dict[str, Any]) -> None:
    if data.fits_int64:
        document["id_type"] = "int"
    for kind in [kind for kind in document["nodes"] if not data.listed[kind]]:
        del document["nodes"][kind]
        mapping.warn(f'ntype2files: no row has the type "{kind}", so its nodes are taken from the edges alone.')
    declared = mapping.find("num_nodes", int)
    table_rows = None if data.max_id is None else data.max_id + 1
    if declared not in (None, data.num_nodes, table_rows):
        needed = f" A table indexed by ID needs {table_rows} rows." if table_rows else ""
        mapping.warn(f"num_nodes is {declared}, but {data}.{needed} graphmill counts them in each run.")


def _add_weights(mapping: MappingLog, edges: dict[str, dict[str, Any]]) -> None:
    """Nothing in the config says whether the files have a third column."""
    options = FileOptions.model_validate(_EDGE_FILE)
    for name, relation in edges.items():
        widths = set()
        with suppress(InputError, OSError):  # `count_data` has reported it
            files = [file for path in relation["path"] for file in list_files(path)[:_SNIFFED_FILES]]
            widths = {len(sniff(file.url, options, {}).names) for file in files}
        if not widths:
            mapping.warn(f"if the files of {name} have a third column of weights, add weight: 2 to edges.{name}.")
        elif max(widths) > 2:
            relation["weight"] = 2
