"""The configs that `fit` and `embed` make from their arguments, and save beside the results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from graphmill.config import registry
from graphmill.config.files import as_url
from graphmill.config.loader import make_config
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.train.settings.facts import FactSettings

LISTS, EMBEDDINGS = "lists", "embeddings"  # the pipelines' names
CONFIG_FILE = "config.yaml"

_HEADING = "# Written by `graphmill {}`. Remove this line to keep your edits, and use `graphmill run`.\n"
_DAILY = "# To run it daily, put {date} in the log's path, as in logs/dt={date}/. Each run then reads window_days.\n"

Column = int | str


def given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def lists_config(
    files: Sequence[str], user: Column, item: Column, time: Column | None, catalog: str | None, out: Path
) -> Config:
    from graphmill.quickstart.catalog import describe_catalog

    ends = {"src": user, "dst": item, "src_type": "user", "dst_type": "item"}
    relation = {"path": list(map(as_url, files)), **ends, **given(time=time)}
    lists = {
        "for_user": {"from": "user", "to": "item", "k": 20, "exclude": ["log"], "explain": True},
        "similar": {"from": "item", "to": "item", "k": 10},
    }
    document = {
        "name": LISTS,
        "workdir": str(out.absolute()),
        "window_days": 30,
        "edges": {"log": relation},
        **(describe_catalog(as_url(catalog), relation) if catalog else {}),
        "validation": {"drop": ["src_missing"]},  # a guest's rows
        "evaluate": {"holdout": True},
        "models": {"main": {"algorithm": "blend", "topk": lists}},
    }
    config = _checked(document, out, "fit")
    _save(document, out, "fit", _DAILY)
    return config


def embeddings_config(
    files: Sequence[str], relation: Mapping[str, Any], model: Mapping[str, Any], max_id: int | None, out: Path
) -> Config:
    from graphmill.quickstart.node_types import require_one_kind

    model = {"algorithm": "complex" if "edge_type" in relation else "deepwalk", **model}
    if "edge_type" in relation and _learns_edge_types(model["algorithm"]):
        relation = {"directed": True, **relation}
    document = {
        "name": EMBEDDINGS,
        "workdir": ".",
        **given(max_id=max_id),
        "edges": {"link": {"path": list(map(as_url, files)), **relation}},
        "models": {"main": dict(model)},
    }
    config = _checked(document, out, "embed")
    if "src_type" not in relation and "dst_type" not in relation:
        require_one_kind(config.edges["link"])
    _save(document, out, "embed")
    return config


def _learns_edge_types(algorithm: str) -> bool:
    """The config says what is wrong with an unknown one."""
    return algorithm in registry.names() and issubclass(registry.load(algorithm), FactSettings)


def _checked(document: dict[str, Any], out: Path, command: str) -> Config:
    config = make_config(document, out.absolute(), "the flags make a config that is not valid")
    for folder in (Path(file) for relation in config.edges.values() for file in relation.path):
        if out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"--out {out} is inside the input folder {folder}, and would be read as edges. Move it.")
    require_free(out, command)
    return config


def _save(document: dict[str, Any], out: Path, command: str, note: str = "") -> None:
    out.mkdir(parents=True, exist_ok=True)
    text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
    (out / CONFIG_FILE).write_text(_HEADING.format(command) + note + text, encoding="utf-8")


def require_free(out: Path, command: str) -> None:
    """A folder is free unless its config is the user's own."""
    path = out / CONFIG_FILE
    if path.exists() and not path.read_bytes().startswith(_HEADING.format(command).encode()):
        raise InputError(f"{path} exists, and {command} would replace it. Choose another --out, or use graphmill run.")


def reason_to_accept(config: Config) -> str | None:
    """A try on other data is not held to the size or the quality of the last one in its folder."""
    return "graphmill fit was run again" if (Path(config.workdir) / config.name / "current.json").exists() else None


def with_way_on(error: InputError, out: Path) -> InputError:
    path = out / CONFIG_FILE
    return InputError(f"{error}\nThe settings are in {path}. After editing it: graphmill run {path}")
