"""Graph4Rec's models and their metapaths. A model is walk-based, or a GNN that may start from one that is."""

import math
from collections.abc import Collection
from itertools import pairwise
from typing import Any

from graphmill.cli.importers.mapping_log import MappingLog
from graphmill.errors import InputError, suggest

_COPIED = {
    "walk_len": "walk_length",
    "walk_times": "walks_per_node",
    "win_size": "window",
    "neg_num": "negatives",
    "epochs": "epochs",
}
_GNN_SETTINGS = ("sage_layer_type", "sample_num_list", "res_alpha", "interact_mode", "hidden_size")
_LAYERS = {
    "GraphSageMeanConv": "graphsage",
    "GraphSageSumConv": "gin",
    "GINConv": "gin",
    "GATConv": "gat",
    "LightGCNConv": "lightgcn",
}
_DEFAULT_DIM, _USUAL_HEADS = 128, 4

Model = dict[str, Any]


def convert_models(mapping: MappingLog, relations: Collection[str], symmetry: bool) -> dict[str, Model]:
    dim = mapping.get("embed_size", int, _DEFAULT_DIM)
    mapping.mapped("embed_size", f"models.main.dim: {dim}")
    if not (warm := bool(mapping.find("warm_start_from", str))):
        mapping.not_needed(["warm_start_from"], "not set")
    if (model_type := mapping.get("model_type", str, "WalkBasedModel")) != "SageModel":
        model = _walk_model(mapping, "main", dim, relations, symmetry)
        _map_other_walk_settings(mapping, model_type, model["algorithm"])
        if warm:
            model["warm_start"] = True
            mapping.mapped("warm_start_from", "models.main.warm_start: true")
            mapping.warn("warm_start_from: that checkpoint is not read. Each run after the first starts from the last.")
        return {"main": model}

    models = {"main": _gnn(mapping, dim)}
    if warm:
        models["main"]["init_from"] = "walks"
        models["walks"] = _walk_model(mapping, "walks", dim, relations, symmetry)
        mapping.mapped("warm_start_from", "models.main.init_from: walks")
        mapping.warn('warm_start_from: that checkpoint is not read. Each run trains the model "walks" to start from.')
    mapping.unsupported(["meta_path", "walk_len", "walk_times", "win_size"], "a GNN's pairs are edges, and not walks")
    mapping.not_needed(["neg_num"], "a batch shares its negatives, so their number keeps its default")
    mapping.not_needed(["epochs"], "a pass over the edges is far shorter than one over walks, so it keeps its default")
    return models


def _walk_model(mapping: MappingLog, name: str, dim: int, relations: Collection[str], symmetry: bool) -> Model:
    texts = [text.strip() for text in mapping.get("meta_path", str, "").split(";") if text.strip()]
    model: Model = {"algorithm": "metapath2vec" if texts else "deepwalk", "dim": dim}
    for their_key, our_key in _COPIED.items():
        if (value := mapping.find(their_key, int)) is not None:
            model[our_key] = value
        mapping.mapped(their_key, f"models.{name}.{our_key}: {'the default' if value is None else value}")
    if texts:
        length = model.get("walk_length", 40)
        model["metapaths"] = [convert_metapath(text, relations, symmetry, length, mapping) for text in texts]
    mapping.mapped("meta_path", f"models.{name}.metapaths" if texts else "none, so walks take any relation")
    return model


def _map_other_walk_settings(mapping: MappingLog, model_type: str, algorithm: str) -> None:
    if model_type != "WalkBasedModel":
        mapping.unsupported(["model_type", *_GNN_SETTINGS], f"{algorithm} is trained instead")
        mapping.warn(
            f"model_type {model_type} is neither WalkBasedModel nor SageModel. The config trains {algorithm} on the "
            "same walks. That is another model, so compare its quality."
        )
    mapping.mapped("model_type", f"models.main.algorithm: {algorithm}")
    mapping.not_needed(_GNN_SETTINGS, "only a GNN uses it")
    mapping.not_needed(["lr"], "a rate for Adam does not suit SGD, so learning_rate keeps its default")


def _gnn(mapping: MappingLog, dim: int) -> Model:
    algorithm = _algorithm(mapping)
    model: Model = {"algorithm": algorithm, "dim": dim}
    for setting in ("model_type", "sage_layer_type"):
        mapping.mapped(setting, f"models.main.algorithm: {algorithm}")
    if fanouts := mapping.numbers("sample_num_list"):
        model["fanouts"] = fanouts[:1] if algorithm == "gatne" else fanouts
        if model["fanouts"] != fanouts:
            mapping.unsupported(["sample_num_list"], f"gatne has one layer, which samples {fanouts[0]} neighbours")
        if algorithm == "lightgcn":
            model["layers"] = len(fanouts)
    mapping.mapped("sample_num_list", f"models.main.fanouts: {fanouts or 'the default'}")
    if algorithm == "gat":
        model["heads"] = math.gcd(dim, _USUAL_HEADS)
    if mapping.get("hidden_size", int, dim) != dim:
        mapping.unsupported(["hidden_size"], f"every layer has the width of embed_size, {dim}")
    mapping.mapped("hidden_size", f"models.main.dim: {dim}")
    mapping.unsupported(["res_alpha"], "a node's own input has a fixed share in its vector")
    mapping.not_needed(["lr"], f"{algorithm} has its own optimizer, and a rate to suit it")
    return model


def _algorithm(mapping: MappingLog) -> str:
    layer, mode = mapping.get("sage_layer_type", str, "GraphSageMeanConv"), mapping.get("interact_mode", str, "sum")
    if mode == "gatne":
        mapping.mapped("interact_mode", "models.main.algorithm: gatne")
        if layer != "GraphSageMeanConv":
            mapping.unsupported(["sage_layer_type"], "gatne takes the mean of each relation's neighbours")
        return "gatne"
    if mode != "sum":
        mapping.unsupported(["interact_mode"], "the relations' messages are added up")
    mapping.not_needed(["interact_mode"], "the relations' messages are always added up")
    if layer == "GraphSageSumConv":
        mapping.warn("GraphSageSumConv: graphsage takes the mean, so the config trains gin, which sums its neighbours.")
    if layer not in _LAYERS:
        mapping.unsupported(["sage_layer_type"], "graphsage is trained instead")
        mapping.warn(f"sage_layer_type {layer} is none of {', '.join(_LAYERS)}. The config trains graphsage.")
    return _LAYERS.get(layer, "graphsage")


def ends_of(edge_type: str, source: str) -> tuple[str, str]:
    words = edge_type.split("2")
    if len(words) not in (2, 3) or not all(words):
        raise InputError(
            f'{source}: the edge type "{edge_type}" does not give its two node types.\n'
            "Name it like u2i or u2click2i, with no other 2 in it."
        )
    return words[0], words[-1]


def convert_metapath(
    text: str, relations: Collection[str], symmetry: bool, walk_length: int, mapping: MappingLog
) -> str:
    """Turn `u2buy2i-i2buy2u` into `u -u2buy2i-> i -u2buy2i-> u`."""
    where = f'{mapping.source}: meta_path "{text}"'
    steps = [step.strip() for step in text.split("-")]
    inverses = {"2".join(reversed(name.split("2"))): name for name in relations}
    traversable = (inverses if symmetry else {}) | {name: name for name in relations}
    for step in steps:
        if step in inverses and step not in traversable:
            raise InputError(f'{where}: "{step}" goes against "{inverses[step]}".\nSet symmetry: True to allow that.')
        if step not in traversable:
            raise InputError(f'{where}: etype2files has no edge type "{step}". {suggest(step, traversable)}')
    ends = {step: ends_of(step, mapping.source) for step in steps}
    for before, after in pairwise(steps):
        if ends[before][1] != ends[after][0]:
            raise InputError(
                f'{where}: "{before}" ends on {ends[before][1]}, but "{after}" starts on {ends[after][0]}.\n'
                "Make each step start on the type that the one before it ends on."
            )
    first, last = ends[steps[0]][0], ends[steps[-1]][1]
    if first != last and len(steps) + 1 < walk_length:
        mapping.warn(
            f'meta_path "{text}" starts on {first} and ends on {last}, so it cannot repeat: its walks have '
            f"{len(steps) + 1} nodes, not {walk_length}, as they did in Graph4Rec. End it on {first} for full walks."
        )
    return first + "".join(f" -{traversable[step]}-> {ends[step][1]}" for step in steps)
