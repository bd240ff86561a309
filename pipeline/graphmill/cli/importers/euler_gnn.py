"""Euler's graph neural networks, with the features and labels that they read from the graph's JSON."""

import math
from typing import Any

from graphmill.cli.importers.counts import distinct_cells
from graphmill.cli.importers.mapping_log import MappingLog
from graphmill.errors import InputError, suggest

MODELS = ("graphsage", "graphsage_supervised", "gcn", "gcn_supervised", "gat", "scalable_gcn", "scalable_sage")
_AGGREGATORS = ("mean", "attention", "gcn", "meanpool", "maxpool")
_FEATURE_FLAGS = ("--feature_idx", "--feature_dim")
_LABEL_FLAGS = ("--label_idx", "--label_dim", "--num_classes", "--sigmoid_loss")
_STORE_FLAGS = ("--store_learning_rate", "--store_init_maxval")
FLAGS = (
    *("--fanouts", "--aggregator", "--concat", "--use_residual", "--head_num", "--train_edge_type"),
    *(*_FEATURE_FLAGS, *_LABEL_FLAGS, *_STORE_FLAGS),
)


def gnn_model(mapping: MappingLog, their_model: str, dim: int) -> dict[str, Any]:
    aggregator = mapping.get("--aggregator", str, "mean")
    if aggregator not in _AGGREGATORS:
        raise InputError(f'--aggregator: Euler has no "{aggregator}". {suggest(aggregator, _AGGREGATORS)}')
    algorithm = "gat" if their_model == "gat" or aggregator == "attention" else "graphsage"
    if their_model == "gat":
        mapping.not_needed(["--aggregator"], "gat does not use it")
    elif aggregator not in ("mean", "attention"):
        mapping.unsupported(["--aggregator"], "graphsage takes the mean of the neighbours")
    mapping.mapped("--aggregator", f"models.main.algorithm: {algorithm}")
    if "gcn" in their_model:
        mapping.warn(
            f"--model {their_model}: there is no GCN. {algorithm} is the nearest model, so compare its quality."
        )

    model: dict[str, Any] = {"algorithm": algorithm, "dim": dim, "fanouts": mapping.numbers("--fanouts") or [10, 10]}
    mapping.mapped("--fanouts", f"models.main.fanouts: {model['fanouts']}")
    if algorithm == "gat":
        heads = mapping.get("--head_num", int, 1)
        model["heads"] = math.gcd(heads, dim) if heads > 0 else heads
        if model["heads"] != heads:
            mapping.unsupported(["--head_num"], f"the heads share dim equally, so there are {model['heads']}")
        mapping.mapped("--head_num", f"models.main.heads: {heads}")
    mapping.not_needed(["--head_num"], "only attention has heads")
    _map_other_settings(mapping, algorithm)
    return model


def _map_other_settings(mapping: MappingLog, algorithm: str) -> None:
    if mapping.get("--use_residual", bool, False):
        mapping.unsupported(["--use_residual"], "layers have no residual connection")
    mapping.not_needed(["--use_residual"], "off")
    mapping.unsupported(["--concat"], "a layer adds a node's own part to its neighbours', and does not concatenate")
    mapping.unsupported(["--train_edge_type"], "training sees every type of --all_edge_type")
    mapping.not_needed(_STORE_FLAGS, "each batch samples all its layers, so none is stored between steps")
    mapping.not_needed(["--num_negs"], "a batch shares its negatives, so their number keeps its default")
    mapping.not_needed(["--learning_rate", "--optimizer"], f"{algorithm} has its own optimizer, and a rate to suit it")
    mapping.not_needed(["--batch_size"], "it follows from the number of examples")


def add_features(mapping: MappingLog, document: dict[str, Any]) -> None:
    if (slot := _slot(mapping, document, "--feature_idx", "so each node has only a learnt vector")) is not None:
        document["features"] = {"node": document["nodes"]["node"] | {"dense": [f"float_{slot}"]}}
        mapping.mapped("--feature_idx", f"features.node.dense: float_{slot}")
        mapping.not_needed(["--feature_dim"], "found in the data")
    mapping.not_needed(_FEATURE_FLAGS, "there are no features")


def add_labels(mapping: MappingLog, document: dict[str, Any], their_model: str) -> None:
    if their_model == "graphsage":
        mapping.not_needed(_LABEL_FLAGS, "graphsage does not use it")
        return
    if (slot := _slot(mapping, document, "--label_idx", "so there are no labels")) is None:
        mapping.not_needed(_LABEL_FLAGS, "there are no labels")
        mapping.warn(f"{their_model} needs the labels of --label_idx. Without them, the config learns from the edges.")
        return
    labels = document["labels"] = document["nodes"]["node"] | {"label": f"label_{slot}"}
    document["models"]["main"]["supervised"] = True
    mapping.mapped("--label_idx", f"labels.label: label_{slot}")
    mapping.not_needed(["--label_dim", "--num_classes"], "found in the data")
    mapping.not_needed(["--sigmoid_loss"], "the loss follows from whether any node has several labels")
    if (kind := mapping.get("--train_node_type", int, 0)) != -1:
        labels["split"] = f"split_{kind}"
        mapping.mapped(
            "--train_node_type", f"labels.split: type {kind} is trained on, and the other types are the test"
        )
    mapping.mapped("--train_node_type", "labels of every type are trained on, but for a fifth that is the test")
    vectors = distinct_cells(document["nodes"]["node"], f"float_{slot}", r"^(\S+ .*)$") or set()
    if odd := sorted(each for each in vectors if not set(each.split()) <= {"0", "0.0", "1", "1.0"}):
        mapping.warn(
            f"--label_idx {slot} has vectors of other numbers than 0 and 1, such as {odd[0][:60]}. "
            "Each position that is not 0 is taken as one of the node's classes."
        )


def _slot(mapping: MappingLog, document: dict[str, Any], flag: str, consequence: str) -> str | None:
    """The dense feature that a flag names, unless the data is seen to lack it. In 2.x it has a name for a number."""
    if (slot := mapping.get(flag, str, "-1")) == "-1":
        return None
    if distinct_cells(document["nodes"]["node"], f"float_{slot}", "^(.)") == set():
        mapping.unsupported([flag], f"no node has the dense feature {slot}")
        mapping.warn(f"{flag} is {slot}, but no node has that dense feature, {consequence}.")
        return None
    return slot
