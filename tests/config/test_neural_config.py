"""The rules between sessions, features, labels and the neural models."""

from pathlib import Path

import pytest

from graphmill.config.loader import make_config
from graphmill.errors import InputError
from graphmill.store.manifest import PublishedModel

EDGES = {"click": {"path": "c.csv", "src_type": "user", "dst_type": "item"}}
LOG = {"path": "c.csv", "session": "s", "item": "i"}
SRGNN, LIST = {"algorithm": "srgnn"}, {"from": "session", "to": "item"}


def config(main, **sections):
    document = {"name": "job", "edges": EDGES, **sections}
    return make_config(document | {"models": {"main": main, **sections.get("models", {})}}, Path("/home"), "job.yaml")


@pytest.mark.parametrize(
    ("model", "sections", "message"),
    [
        (SRGNN, {}, "srgnn trains on sessions. Add the sessions section"),
        ({"algorithm": "gin"}, {"edges": {}, "sessions": LOG}, "gin trains on edges"),
        (SRGNN, {"sessions": {"path": "c.csv"}}, "name the columns: item, and session or user"),
        (SRGNN, {"sessions": LOG | {"format": "lines"}}, "has one session a line, and so no columns"),
        (SRGNN, {"sessions": {"path": "c.csv", "user": 0, "item": 1}}, "Name the time column"),
        (SRGNN, {"sessions": LOG | {"gap_minutes": 5}}, "needs user and no session"),
        (SRGNN, {"sessions": LOG | {"test_days": 1}}, "test_days needs the time column"),
        (SRGNN, {"sessions": LOG | {"test_fraction": 0.1, "test_path": "t"}}, "Keep one"),
        (SRGNN, {"sessions": LOG | {"min_lenght": 2}}, 'Did you mean "min_length"'),
        (SRGNN, {"sessions": LOG, "evaluate": {"min_recall": 0.1}}, "or set sessions.test_days"),
        (SRGNN | {"topk": {"a": LIST | {"from": "user"}}}, {"sessions": LOG}, "Name it in sessions.user"),
        (SRGNN | {"topk": {"a": LIST | {"to": "user"}}}, {"sessions": LOG}, "Set to: item"),
        (SRGNN | {"topk": {"a": LIST | {"exclude": "click"}}}, {"sessions": LOG}, "only its own clicks"),
        (SRGNN | {"topk": {"a": LIST | {"method": "faiss"}}}, {"sessions": LOG}, "Remove metric, method"),
        ({"algorithm": "gat", "supervised": True}, {}, "needs labels"),
        ({"algorithm": "gat", "dim": 10}, {}, "Make dim a multiple of heads"),
        ({"algorithm": "gin", "heads": 2}, {}, "heads: unknown key"),
        ({"algorithm": "lightgcn", "fanouts": [5]}, {}, "Give one a layer"),
        ({"algorithm": "gatne", "fanouts": [5, 5]}, {}, "gatne has one layer"),
        ({"algorithm": "gin", "init_from": "main"}, {}, "which is no walk model"),
        ({"algorithm": "lightgcn", "init_from": "w"}, {"models": {"w": {"algorithm": "line"}}}, "Make them equal"),
        ({"algorithm": "gin"}, {"features": {"item": {"path": "f"}}}, "name at least one column"),
        (
            {"algorithm": "gin"},
            {"features": {"items": {"path": "f", "slots": 1}}},
            'features.items.type.*Did you mean "item"',
        ),
    ],
)
def test_a_setting_that_cannot_work_says_what_to_change(model, sections, message):
    with pytest.raises(InputError, match=message):
        config(model, **sections)


def test_defaults_follow_the_algorithm_the_variant_and_the_labels():
    lists = {"own": {"from": "user", "to": "item"}, "set": {"from": "user", "to": "item", "metric": "cosine"}}
    assert [each.metric for each in config({"algorithm": "lightgcn", "topk": lists}).models["main"].topk.values()] == [
        "dot",
        "cosine",
    ]
    paper = config(SRGNN | {"variant": "paper", "batch_size": 7}, sessions=LOG | {"test_path": "t.csv"})
    assert (paper.models["main"].negatives, paper.models["main"].batch_size) == ("all", 7)
    assert paper.sessions.test_path == ["/home/t.csv"]
    others = {"off": {"algorithm": "gat", "supervised": False}, "gin": {"algorithm": "gin"}}
    models = config({"algorithm": "gat"}, labels={"path": "l", "type": "item"}, models=others).models.values()
    assert [(each.inputs().labels, each.dropout) for each in models] == [(True, 0.6), (False, 0), (False, 0)]


@pytest.mark.parametrize(
    "main",
    [
        *({"algorithm": name} for name in ("deepwalk", "node2vec", "line", "lightgcn", "graphsage", "gat", "gin")),
        *({**SRGNN, "variant": name} for name in ("niser", "paper")),
    ],
)
def test_a_model_that_the_first_release_published_gets_its_metric(main):
    model = config(main, sessions=LOG).models["main"]
    published = PublishedModel(algorithm=model.algorithm, dim=model.dim, table_shape=model.table_shape([]), statuses={})
    assert published.metric == model.metric
