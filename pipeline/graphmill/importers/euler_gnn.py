"""Euler's graph neural networks, with the features and labels that they read from the graph's JSON."""

import math
from typing import Any

from graphmill.errors import InputError, suggest
from graphmill.importers.census import distinct_cells
from graphmill.importers.ledger import Ledger

MODELS = ("graphsage", "graphsage_supervised", "gcn", "gcn_supervised", "gat", "scalable_gcn", "scalable_sage")
_AGGREGATORS = ("mean", "attention", "gcn", "meanpool", "maxpool")
_FEATURE_FLAGS = ("--feature_idx", "--feature_dim")
_LABEL_FLAGS = ("--label_idx", "--label_dim", "--num_classes", "--sigmoid_loss")
_STORE_FLAGS = ("--store_learning_rate", "--store_init_maxval")
FLAGS = (
    *("--fanouts", "--aggregator", "--concat", "--use_residual", "--head_num", "--train_edge_type"),
    *(*_FEATURE_FLAGS, *_LABEL_FLAGS, *_STORE_FLAGS),
)


def gnn_model(ledger: Ledger, theirs: str, dim: int) -> dict[str, Any]:
    aggregator = ledger.get("--aggregator", str, "mean")
    if aggregator not in _AGGREGATORS:
        raise InputError(f'--aggregator: Euler has no "{aggregator}". {suggest(aggregator, _AGGREGATORS)}')
    algorithm = "gat" if theirs == "gat" or aggregator == "attention" else "graphsage"
    if theirs == "gat":
        ledger.not_needed(["--aggregator"], "gat does not use it")
    elif aggregator not in ("mean", "attention"):
        ledger.unsupported(["--aggregator"], "graphsage takes the mean of the neighbours")
    ledger.mapped("--aggregator", f"models.main.algorithm: {algorithm}")
    if "gcn" in theirs:
        ledger.warn(f"--model {theirs}: there is no GCN. {algorithm} is the nearest model, so compare its quality.")

    model: dict[str, Any] = {"algorithm": algorithm, "dim": dim, "fanouts": ledger.numbers("--fanouts") or [10, 10]}
    ledger.mapped("--fanouts", f"models.main.fanouts: {model['fanouts']}")
    if algorithm == "gat":
        heads = ledger.get("--head_num", int, 1)
        model["heads"] = math.gcd(heads, dim) if heads > 0 else heads
        if model["heads"] != heads:
            ledger.unsupported(["--head_num"], f"the heads share dim equally, so there are {model['heads']}")
        ledger.mapped("--head_num", f"models.main.heads: {heads}")
    ledger.not_needed(["--head_num"], "only attention has heads")
    _judge_the_rest(ledger, algorithm)
    return model


def _judge_the_rest(ledger: Ledger, algorithm: str) -> None:
    if ledger.get("--use_residual", bool, False):
        ledger.unsupported(["--use_residual"], "layers have no residual connection")
    ledger.not_needed(["--use_residual"], "off")
    ledger.unsupported(["--concat"], "a layer adds a node's own part to its neighbours', and does not concatenate")
    ledger.unsupported(["--train_edge_type"], "training sees every type of --all_edge_type")
    ledger.not_needed(_STORE_FLAGS, "each batch samples all its layers, so none is stored between steps")
    ledger.not_needed(["--num_negs"], "a batch shares its negatives, so their number keeps its default")
    ledger.not_needed(["--learning_rate", "--optimizer"], f"{algorithm} has its own optimizer, and a rate to suit it")
    ledger.not_needed(["--batch_size"], "it follows from the number of examples")


def add_features(ledger: Ledger, document: dict[str, Any]) -> None:
    if (slot := _slot(ledger, document, "--feature_idx", "so each node has only a learnt vector")) is not None:
        document["features"] = {"node": document["nodes"]["node"] | {"dense": [f"float_{slot}"]}}
        ledger.mapped("--feature_idx", f"features.node.dense: float_{slot}")
        ledger.not_needed(["--feature_dim"], "found in the data")
    ledger.not_needed(_FEATURE_FLAGS, "there are no features")


def add_labels(ledger: Ledger, document: dict[str, Any], theirs: str) -> None:
    if theirs == "graphsage":
        ledger.not_needed(_LABEL_FLAGS, "graphsage does not use it")
        return
    if (slot := _slot(ledger, document, "--label_idx", "so there are no labels")) is None:
        ledger.not_needed(_LABEL_FLAGS, "there are no labels")
        ledger.warn(f"{theirs} needs the labels of --label_idx. Without them, the config learns from the edges.")
        return
    labels = document["labels"] = document["nodes"]["node"] | {"label": f"label_{slot}"}
    document["models"]["main"]["supervised"] = True
    ledger.mapped("--label_idx", f"labels.label: label_{slot}")
    ledger.not_needed(["--label_dim", "--num_classes"], "found in the data")
    ledger.not_needed(["--sigmoid_loss"], "the loss follows from whether any node has several labels")
    if (kind := ledger.get("--train_node_type", int, 0)) != -1:
        labels["split"] = f"split_{kind}"
        ledger.mapped("--train_node_type", f"labels.split: type {kind} is trained on, and the other types are the test")
    ledger.mapped("--train_node_type", "labels of every type are trained on, but for a fifth that is the test")
    vectors = distinct_cells(document["nodes"]["node"], f"float_{slot}", r"^(\S+ .*)$") or set()
    if odd := sorted(each for each in vectors if not set(each.split()) <= {"0", "0.0", "1", "1.0"}):
        ledger.warn(
            f"--label_idx {slot} has vectors of other numbers than 0 and 1, such as {odd[0][:60]}. "
            "Each position that is not 0 is taken as one of the node's classes."
        )


def _slot(ledger: Ledger, document: dict[str, Any], flag: str, consequence: str) -> str | None:
    """The dense feature that a flag names, unless the data is seen to lack it. In 2.x it has a name for a number."""
    if (slot := ledger.get(flag, str, "-1")) == "-1":
        return None
    if distinct_cells(document["nodes"]["node"], f"float_{slot}", "^(.)") == set():
        ledger.unsupported([flag], f"no node has the dense feature {slot}")
        ledger.warn(f"{flag} is {slot}, but no node has that dense feature, {consequence}.")
        return None
    return slot
