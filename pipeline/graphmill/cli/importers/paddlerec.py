"""A PaddleRec SR-GNN config."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from graphmill.cli.importers.counts import DataCounts, count_data
from graphmill.cli.importers.mapping_log import Imported, MappingLog, typo_hint
from graphmill.cli.importers.sources import listed_urls, locate, read_settings
from graphmill.errors import InputError

_TABLE_ROWS = ("hyper_parameters.sparse_feature_number", "hyper_parameters.sparse_feature_nums")
_NUM_EXAMPLES = "hyper_parameters.corpus_size"
_DIM = "hyper_parameters.sparse_feature_dim"
_STEPS = "hyper_parameters.gnn_propogation_steps"  # PaddleRec's spelling
_OPTIMIZER = [f"hyper_parameters.optimizer.{k}" for k in ("class", "learning_rate", "decay_steps", "decay_rate", "l2")]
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
    "phase": {"dataset_name": "only used to find the data", "thread_num": "all cores are used"},
}


def import_paddlerec(file: Path) -> Imported:
    original = read_settings(file, "PaddleRec")
    mapping = MappingLog(str(file), dict(_flatten(original, "")))
    dim = mapping.get(_DIM, int, 100)
    mapping.mapped(_DIM, f"models.main.dim: {dim}")
    document: dict[str, Any] = {
        "name": "paddlerec",
        "id_type": "int",
        "sessions": _sessions(original, mapping, file),
        "models": {"main": {"algorithm": "srgnn", "dim": dim, **_epochs(original, mapping)}},
    }
    mapping.warn(
        "srgnn trains by its default recipe, with normalized vectors, sampled negatives and the last 10 clicks. "
        "For the model as PaddleRec has it, which scores every item at each step, add variant: paper."
    )
    # PaddleRec indexes its table by ID, so the number of items plus one is too few if an ID is unused.
    counts = dict.fromkeys(_TABLE_ROWS, "{{ nodes.item.max_id + 1 }}") | {_NUM_EXAMPLES: "{{ sessions.num_examples }}"}
    for setting in counts:
        mapping.mapped(setting, "propagate: counted in each run, and written into a copy of this file")
    if present := {setting: value for setting, value in counts.items() if setting in mapping.given}:
        document["propagate"] = [{"file": str(file.absolute()), "set": present}]
    _map_other_settings(mapping, original)
    if data := count_data(document, mapping):
        _compare(mapping, data)
    return mapping.close(document, short=lambda setting: setting.rpartition(".")[2])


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


def _runners(original: dict[str, Any], role: str) -> dict[str, dict[str, Any]]:
    """The runners that `mode` selects and whose class has this role: "train" or "infer"."""
    runners = _entries(original.get("runner"))
    chosen = [name for name in _names(original.get("mode")) if name in runners] or list(runners)
    return {name: runners[name] for name in chosen if role in str(runners[name].get("class", "train"))}


def _datasets_for(original: dict[str, Any], role: str) -> list[str]:
    """Follow the runners to their phases, and those to their datasets. If that finds none, return all."""
    datasets, phases = _entries(original.get("dataset")), _entries(original.get("phase"))
    steps = [name for runner in _runners(original, role).values() for name in _names(runner.get("phases")) or phases]
    used = [str(phases[name].get("dataset_name")) for name in steps if name in phases]
    return [name for name in used if name in datasets] or list(datasets)


def _sessions(original: dict[str, Any], mapping: MappingLog, file: Path) -> dict[str, Any]:
    if not (candidates := _datasets_for(original, "train")):
        hint = typo_hint("dataset", original)
        raise InputError(f"{mapping.source}: has no list under dataset, which names the examples. {hint}")
    training = next((name for name in candidates if "train" in name), candidates[0])
    path = _data_path(mapping, file, f"dataset.{training}.data_path")
    mapping.mapped(f"dataset.{training}.data_path", "sessions.path: each line is one example")
    sessions: dict[str, Any] = {"path": [path], "format": "paddlerec"}
    settings = [f"dataset.{name}.data_path" for name in _datasets_for(original, "infer") if name != training]
    for setting in [setting for setting in settings if mapping.given.get(setting)][:1]:
        if (test_path := _data_path(mapping, file, setting)) == path:
            mapping.unsupported([setting], "these are the training examples, so nothing is tested")
        elif listed_urls(path) and not listed_urls(test_path):
            mapping.unsupported([setting], "it has no files, so nothing is tested")
            mapping.warn(f"no file is at {test_path}, so nothing is tested. Set sessions.test_path once there is.")
        else:
            sessions["test_path"] = [test_path]
            mapping.mapped(setting, "sessions.test_path: scored in each run")
    return sessions


def _epochs(original: dict[str, Any], mapping: MappingLog) -> dict[str, int]:
    for name in _runners(original, "train"):
        if (epochs := mapping.find(f"runner.{name}.epochs", int)) is not None:
            mapping.mapped(f"runner.{name}.epochs", f"models.main.epochs: {epochs}")
            return {"epochs": epochs}
    return {}


def _data_path(mapping: MappingLog, file: Path, setting: str) -> str:
    path, workspace = mapping.require(setting, "it names the examples"), mapping.get("workspace", str, ".")
    # The workspace is a path from wherever PaddleRec was run, or a module's name. The config usually lies in it.
    folders = [Path(workspace).expanduser(), file.parent] if "{workspace}" in path else [Path.cwd(), file.parent]
    if "://" in workspace:
        path = path.replace("{workspace}", workspace)
    elif not folders[0].is_dir():
        folders.reverse()
    mapping.mapped("workspace", "the start of data_path")
    return locate(re.sub(r"^\{workspace\}", ".", path), folders)


def _map_other_settings(mapping: MappingLog, original: dict[str, Any]) -> None:
    mapping.not_needed(["mode"], "only used to find the data")
    mapping.not_needed(_OPTIMIZER, "srgnn has its own optimizer and schedule, with rates to suit its variant")
    if mapping.get(_STEPS, int, 1) != 1:
        mapping.unsupported([_STEPS], "srgnn takes one gated step")
    mapping.mapped(_STEPS, "srgnn takes one gated step")
    for section, reasons in _NOT_NEEDED.items():
        for name in _entries(original.get(section)):
            for keys, why in reasons.items():
                mapping.not_needed((f"{section}.{name}.{key}" for key in keys.split()), why)
    for name in _entries(original.get("dataset")):
        mapping.unsupported([f"dataset.{name}.data_path"], "only one training set and one test set are read")
    for name in _entries(original.get("phase")):
        mapping.mapped(
            f"phase.{name}.model", "models.main.algorithm: srgnn, by its default recipe. The file is not read"
        )
    for name in _entries(original.get("runner")):
        mapping.not_needed([f"runner.{name}.epochs"], "only the runner that trains sets the epochs")
        setting = f"runner.{name}.init_model_path"
        if name in _runners(original, "infer"):
            mapping.not_needed([setting], "each run scores the model that it has trained")
        elif mapping.given.get(setting):
            mapping.unsupported([setting], "PaddleRec's checkpoints are not read")
        mapping.not_needed([setting], "not set")


def _compare(mapping: MappingLog, data: DataCounts) -> None:
    if data.max_id is None:
        mapping.warn("some item IDs are not whole numbers, as PaddleRec's are. See: graphmill inspect FILE")
    for setting in _TABLE_ROWS:
        if data.max_id is not None and (declared := mapping.find(setting, int)) not in (None, data.max_id + 1):
            mapping.warn(f"{setting} is {declared}, but {data}, so it should be {data.max_id + 1}.")
    if (declared := mapping.find(_NUM_EXAMPLES, int)) not in (None, data.rows.total()):
        mapping.warn(f"{_NUM_EXAMPLES} is {declared}, but the data has {data.rows.total()} examples.")
