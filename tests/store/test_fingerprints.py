"""`score` finds a stored version's stages by fingerprint, so a stored plan must keep those that it had."""

import json
from pathlib import Path

import pytest

from graphmill.config.schema import Config
from graphmill.store.run import Plan, Run

MODELS = {
    "deepwalk": {"topk": {"a": {}}},
    "node2vec": {"p": 2, "warm_start": True},
    "metapath2vec": {"metapaths": "node -> node"},
    "line": {"order": "both", "dim": 64},
    "lightgcn": {"init_from": "line", "topk": {"a": {"exclude": "link"}}},
    "graphsage": {},
    "gat": {"supervised": False, "init_from": "deepwalk", "warm_start": True, "carry_days": 3},
    "gin": {},
    "gatne": {},
    "srgnn": {"variant": "paper", "topk": {"a": {"from": "session", "to": "item"}}},
}


def fingerprints(format_version):
    config = Config(
        name="job",
        workdir="/w",
        edges={"link": {"path": "e.csv", "src": 0, "dst": 1}},
        sessions={"path": "s.txt", "format": "lines", "test_fraction": 0.1},
        labels={"path": "l.csv"},
        evaluate={"holdout": "link"},
        models={name: {"algorithm": name, **settings} for name, settings in MODELS.items()},
    )
    empty = {"inputs": {}, "lists": {}}
    history = {"previous": "2026-03-04.1", "warm_models": ["node2vec", "gat"]}
    run = Run.of(Plan(format_version=format_version, date="2026-03-05", config=config, **history, **empty))
    stages = {"validate": run.validate, "graph": run.graph, "labels": run.labels}
    stages |= {f"walks {name}": run.walks(name) for name in ("deepwalk", "node2vec", "metapath2vec", "line", "srgnn")}
    stages |= {f"inherit {name}": run.inherit(name) for name in history["warm_models"]}
    stages |= {f"{kind} {name}": getattr(run, kind)(name) for kind in ("train", "evaluate") for name in MODELS}
    stages |= {f"index {name}": run.index(name) for name in MODELS if "topk" in MODELS[name]}
    return {"version": run.version_key} | {key: s.folder.name for key, s in stages.items()}


@pytest.mark.parametrize("format_version", [1, 2])
def test_every_stage_of_every_released_algorithm_keeps_its_fingerprint(format_version):
    pinned = json.loads((Path(__file__).parent / "fingerprints.json").read_text())
    assert fingerprints(format_version) == pinned[str(format_version)]
