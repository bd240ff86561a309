"""A PaddleRec SR-GNN config. There is no SR-GNN model here, so its examples become a graph of items."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from graphmill.errors import InputError
from graphmill.importers.census import Census, take_census
from graphmill.importers.ledger import Imported, Ledger, mistyped
from graphmill.importers.sources import locate, read_settings

_INSTEAD = "there is no SR-GNN: deepwalk is trained instead"
_TABLE_ROWS = ("hyper_parameters.sparse_feature_number", "hyper_parameters.sparse_feature_nums")
_NUM_EXAMPLES = "hyper_parameters.corpus_size"
_DIM = "hyper_parameters.sparse_feature_dim"
_SRGNN_SETTINGS = (
    "hyper_parameters.gnn_propogation_steps",  # so spelt
    *(f"hyper_parameters.optimizer.{key}" for key in ("class", "learning_rate", "decay_steps", "decay_rate", "l2")),
)
# For each entry of these lists, the keys that mean nothing here.
_NOT_NEEDED = {
    "dataset": {"batch_size type data_converter": "graphmill has its own reader and batches"},
    "runner": {
        "class phases": "each run trains, and then saves the embeddings",
        "device selected_gpus worker_num server_num": "devices are found when training starts (see train)",
        "save_checkpoint_interval save_step_interval print_interval fetch_period": "these go by the clock",
        "save_checkpoint_path save_inference_path": "results and checkpoints go under workdir",
        "save_inference_interval save_inference_feed_varnames save_inference_fetch_varnames": "no program is saved",
    },
    "phase": {"dataset_name": "only used to find the training data", "thread_num": "all cores are used"},
}


def import_paddlerec(file: Path) -> Imported:
    theirs = read_settings(file, "PaddleRec")
    ledger = Ledger(str(file), dict(_flatten(theirs, "")))
    dataset = _training_dataset(theirs, ledger)
    path = _data_path(ledger, file, f"dataset.{dataset}.data_path")
    dim = ledger.get(_DIM, int, 100)
    ledger.mapped(_DIM, f"models.main.dim: {dim}")
    document: dict[str, Any] = {
        "name": "paddlerec",
        "id_type": "int",
        "edges": {"next_click": {"path": [path], "format": "paddlerec", "src_type": "item", "dst_type": "item"}},
        "nodes": {"item": {"path": [path], "format": "paddlerec_items"}},
        "models": {"main": {"algorithm": "deepwalk", "dim": dim}},
    }
    ledger.warn(
        "SR-GNN is not supported. The config trains deepwalk on the graph of consecutive clicks, which gives each "
        "item a vector. It does not predict a session's next item."
    )
    counts = dict.fromkeys(_TABLE_ROWS, "{{ nodes.item.max_id + 1 }}") | {_NUM_EXAMPLES: "{{ rows.read }}"}
    for setting in counts:
        ledger.mapped(setting, "propagate: counted in each run, and written into a copy of this file")
    if present := {setting: value for setting, value in counts.items() if setting in ledger.given}:
        document["propagate"] = [{"file": str(file.absolute()), "set": present}]
    _judge_the_rest(ledger, theirs)
    if census := take_census(document, ledger):
        _compare(ledger, census)
    return ledger.close(document, short=lambda setting: setting.rpartition(".")[2])


def _flatten(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Give each setting a dotted name, in which a list's entries go by their own names."""
    if name in _NOT_NEEDED and isinstance(value, list):
        value = {key: {k: v for k, v in entry.items() if k != "name"} for key, entry in _entries(value).items()}
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(inner, f"{name}.{key}" if name else str(key))
    else:
        yield name, value


def _entries(section: Any) -> dict[str, dict[str, Any]]:
    entries = [entry for entry in section if isinstance(entry, dict)] if isinstance(section, list) else []
    return {str(entry.get("name", index)): entry for index, entry in enumerate(entries)}


def _names(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each is not None]


def _training_dataset(theirs: dict[str, Any], ledger: Ledger) -> str:
    """Follow `mode` to the runner that trains, to its phases, to their dataset."""
    datasets, runners, phases = (_entries(theirs.get(section)) for section in _NOT_NEEDED)
    if not datasets:
        hint = mistyped("dataset", theirs)
        raise InputError(f"{ledger.source}: has no list under dataset, which names the examples. {hint}")
    chosen = [runners[name] for name in _names(theirs.get("mode")) if name in runners] or list(runners.values())
    training = [runner for runner in chosen if "train" in str(runner.get("class", "train"))]
    steps = [name for runner in training for name in _names(runner.get("phases")) or phases]
    used = [str(phases[name].get("dataset_name")) for name in steps if name in phases]
    candidates = [name for name in used if name in datasets] or list(datasets)
    return next((name for name in candidates if "train" in name), candidates[0])


def _data_path(ledger: Ledger, file: Path, setting: str) -> str:
    path, workspace = ledger.require(setting, "it names the examples"), ledger.get("workspace", str, ".")
    # The workspace is a path from wherever PaddleRec was run, or a module's name. The config usually lies in it.
    folders = [Path(workspace).expanduser(), file.parent] if "{workspace}" in path else [Path.cwd(), file.parent]
    if "://" in workspace:
        path = path.replace("{workspace}", workspace)
    elif not folders[0].is_dir():
        folders.reverse()
    ledger.mapped("workspace", "the start of data_path")
    ledger.mapped(setting, "edges.next_click.path: each example is one edge, from its last click to the next")
    return locate(re.sub(r"^\{workspace\}", ".", path), folders)


def _judge_the_rest(ledger: Ledger, theirs: dict[str, Any]) -> None:
    ledger.not_needed(["mode"], "only used to find the training data")
    ledger.unsupported(_SRGNN_SETTINGS, _INSTEAD)
    for section, reasons in _NOT_NEEDED.items():
        for name in _entries(theirs.get(section)):
            for keys, why in reasons.items():
                ledger.not_needed((f"{section}.{name}.{key}" for key in keys.split()), why)
    for name in _entries(theirs.get("dataset")):
        ledger.unsupported([f"dataset.{name}.data_path"], "only the training examples are read")
    for name in _entries(theirs.get("phase")):
        ledger.unsupported([f"phase.{name}.model"], _INSTEAD)
    for name in _entries(theirs.get("runner")):
        ledger.unsupported([f"runner.{name}.epochs"], f"{_INSTEAD}, for its default of epochs")
        if ledger.given.get(setting := f"runner.{name}.init_model_path"):
            ledger.unsupported([setting], "PaddleRec's checkpoints are not read")
        ledger.not_needed([setting], "not set")


def _compare(ledger: Ledger, census: Census) -> None:
    if census.max_id is None:
        ledger.warn("some item IDs are not whole numbers, as PaddleRec's are. See: graphmill inspect FILE")
    for setting in _TABLE_ROWS:
        if census.max_id is not None and (typed := ledger.find(setting, int)) not in (None, census.max_id + 1):
            ledger.warn(f"{setting} is {typed}, but {census}, so it should be {census.max_id + 1}.")
    if (typed := ledger.find(_NUM_EXAMPLES, int)) not in (None, census.rows.total()):
        ledger.warn(f"{_NUM_EXAMPLES} is {typed}, but the data has {census.rows.total()} examples.")
