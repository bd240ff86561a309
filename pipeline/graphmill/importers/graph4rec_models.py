"""Graph4Rec's models and their metapaths. A model is walk-based, or a GNN that may start from one that is."""

import math
from collections.abc import Collection
from itertools import pairwise
from typing import Any

from graphmill.errors import InputError, suggest
from graphmill.importers.ledger import Ledger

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


def convert_models(ledger: Ledger, relations: Collection[str], symmetry: bool) -> dict[str, Model]:
    dim = ledger.get("embed_size", int, _DEFAULT_DIM)
    ledger.mapped("embed_size", f"models.main.dim: {dim}")
    if not (warm := bool(ledger.find("warm_start_from", str))):
        ledger.not_needed(["warm_start_from"], "not set")
    if (model_type := ledger.get("model_type", str, "WalkBasedModel")) != "SageModel":
        model = _walk_model(ledger, "main", dim, relations, symmetry)
        _judge_walk_model(ledger, model_type, model["algorithm"])
        if warm:
            model["warm_start"] = True
            ledger.mapped("warm_start_from", "models.main.warm_start: true")
            ledger.warn("warm_start_from: that checkpoint is not read. Each run after the first starts from the last.")
        return {"main": model}

    models = {"main": _gnn(ledger, dim)}
    if warm:
        models["main"]["init_from"] = "walks"
        models["walks"] = _walk_model(ledger, "walks", dim, relations, symmetry)
        ledger.mapped("warm_start_from", "models.main.init_from: walks")
        ledger.warn('warm_start_from: that checkpoint is not read. Each run trains the model "walks" to start from.')
    ledger.unsupported(["meta_path", "walk_len", "walk_times", "win_size"], "a GNN's pairs are edges, and not walks")
    ledger.not_needed(["neg_num"], "a batch shares its negatives, so their number keeps its default")
    ledger.not_needed(["epochs"], "a pass over the edges is far shorter than one over walks, so it keeps its default")
    return models


def _walk_model(ledger: Ledger, name: str, dim: int, relations: Collection[str], symmetry: bool) -> Model:
    texts = [text.strip() for text in ledger.get("meta_path", str, "").split(";") if text.strip()]
    model: Model = {"algorithm": "metapath2vec" if texts else "deepwalk", "dim": dim}
    for theirs, ours in _COPIED.items():
        if (value := ledger.find(theirs, int)) is not None:
            model[ours] = value
        ledger.mapped(theirs, f"models.{name}.{ours}: {'the default' if value is None else value}")
    if texts:
        length = model.get("walk_length", 40)
        model["metapaths"] = [convert_metapath(text, relations, symmetry, length, ledger) for text in texts]
    ledger.mapped("meta_path", f"models.{name}.metapaths" if texts else "none, so walks take any relation")
    return model


def _judge_walk_model(ledger: Ledger, model_type: str, algorithm: str) -> None:
    if model_type != "WalkBasedModel":
        ledger.unsupported(["model_type", *_GNN_SETTINGS], f"{algorithm} is trained instead")
        ledger.warn(
            f"model_type {model_type} is neither WalkBasedModel nor SageModel. The config trains {algorithm} on the "
            "same walks. That is another model, so compare its quality."
        )
    ledger.mapped("model_type", f"models.main.algorithm: {algorithm}")
    ledger.not_needed(_GNN_SETTINGS, "only a GNN uses it")
    ledger.not_needed(["lr"], "a rate for Adam does not suit SGD, so learning_rate keeps its default")


def _gnn(ledger: Ledger, dim: int) -> Model:
    algorithm = _algorithm(ledger)
    model: Model = {"algorithm": algorithm, "dim": dim}
    for setting in ("model_type", "sage_layer_type"):
        ledger.mapped(setting, f"models.main.algorithm: {algorithm}")
    if fanouts := ledger.numbers("sample_num_list"):
        model["fanouts"] = fanouts[:1] if algorithm == "gatne" else fanouts
        if model["fanouts"] != fanouts:
            ledger.unsupported(["sample_num_list"], f"gatne has one layer, which samples {fanouts[0]} neighbours")
        if algorithm == "lightgcn":
            model["layers"] = len(fanouts)
    ledger.mapped("sample_num_list", f"models.main.fanouts: {fanouts or 'the default'}")
    if algorithm == "gat":
        model["heads"] = math.gcd(dim, _USUAL_HEADS)
    if ledger.get("hidden_size", int, dim) != dim:
        ledger.unsupported(["hidden_size"], f"every layer has the width of embed_size, {dim}")
    ledger.mapped("hidden_size", f"models.main.dim: {dim}")
    ledger.unsupported(["res_alpha"], "a node's own input has a fixed share in its vector")
    ledger.not_needed(["lr"], f"{algorithm} has its own optimizer, and a rate to suit it")
    return model


def _algorithm(ledger: Ledger) -> str:
    layer, mode = ledger.get("sage_layer_type", str, "GraphSageMeanConv"), ledger.get("interact_mode", str, "sum")
    if mode == "gatne":
        ledger.mapped("interact_mode", "models.main.algorithm: gatne")
        if layer != "GraphSageMeanConv":
            ledger.unsupported(["sage_layer_type"], "gatne takes the mean of each relation's neighbours")
        return "gatne"
    if mode != "sum":
        ledger.unsupported(["interact_mode"], "the relations' messages are added up")
    ledger.not_needed(["interact_mode"], "the relations' messages are always added up")
    if layer == "GraphSageSumConv":
        ledger.warn("GraphSageSumConv: graphsage takes the mean, so the config trains gin, which sums its neighbours.")
    if layer not in _LAYERS:
        ledger.unsupported(["sage_layer_type"], "graphsage is trained instead")
        ledger.warn(f"sage_layer_type {layer} is none of {', '.join(_LAYERS)}. The config trains graphsage.")
    return _LAYERS.get(layer, "graphsage")


def ends_of(edge_type: str, source: str) -> tuple[str, str]:
    words = edge_type.split("2")
    if len(words) not in (2, 3) or not all(words):
        raise InputError(
            f'{source}: the edge type "{edge_type}" does not give its two node types.\n'
            "Name it like u2i or u2click2i, with no other 2 in it."
        )
    return words[0], words[-1]


def convert_metapath(text: str, relations: Collection[str], symmetry: bool, walk_length: int, ledger: Ledger) -> str:
    """Turn `u2buy2i-i2buy2u` into `u -u2buy2i-> i -u2buy2i-> u`."""
    where = f'{ledger.source}: meta_path "{text}"'
    steps = [step.strip() for step in text.split("-")]
    inverses = {"2".join(reversed(name.split("2"))): name for name in relations}
    crossed = (inverses if symmetry else {}) | {name: name for name in relations}
    for step in steps:
        if step in inverses and step not in crossed:
            raise InputError(f'{where}: "{step}" goes against "{inverses[step]}".\nSet symmetry: True to allow that.')
        if step not in crossed:
            raise InputError(f'{where}: etype2files has no edge type "{step}". {suggest(step, crossed)}')
    ends = {step: ends_of(step, ledger.source) for step in steps}
    for before, after in pairwise(steps):
        if ends[before][1] != ends[after][0]:
            raise InputError(
                f'{where}: "{before}" ends on {ends[before][1]}, but "{after}" starts on {ends[after][0]}.\n'
                "Make each step start on the type that the one before it ends on."
            )
    first, last = ends[steps[0]][0], ends[steps[-1]][1]
    if first != last and len(steps) + 1 < walk_length:
        ledger.warn(
            f'meta_path "{text}" starts on {first} and ends on {last}, so it cannot repeat: its walks have '
            f"{len(steps) + 1} nodes, not {walk_length}, as they did in Graph4Rec. End it on {first} for full walks."
        )
    return first + "".join(f" -{crossed[step]}-> {ends[step][1]}" for step in steps)
