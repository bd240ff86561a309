"""`graphmill import`, from the other system's files to a config that loads and reads them."""

import json
import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from typer.testing import CliRunner

from graphmill.cli.main import app
from graphmill.config.loader import load_config
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.read import list_files, plan_splits, read_split
from graphmill.ingest.read.formats import sniff

GRAPH4REC = {
    "task_name": "walks.0712",
    "etype2files": "u2click2i:./data/click.txt, u2buy2i:data/buy.txt",
    "ntype2files": "u:data/types.txt,i:data/types.txt",
    "symmetry": True,
    "slots": [],
    "meta_path": "u2click2i-i2buy2u;",
    "walk_len": 24,
    "walk_times": 7,
    "win_size": 3,
    "neg_num": 10,
    "model_type": "WalkBasedModel",
    "warm_start_from": None,
    "num_nodes": 31,
    "embed_size": 64,
    "epochs": 2,
    "lr": 0.001,
}
PADDLEREC = """
workspace: models/recall/gnn
dataset:
- {name: held_out, data_path: "{workspace}/data/test", batch_size: 50}
- {name: past, data_path: "{workspace}/data/train", type: DataLoader}
hyper_parameters:
  optimizer: {class: Adam, learning_rate: 0.001}
  sparse_feature_number: 43098
  sparse_feature_dim: 32
  corpus_size: 3
  gnn_propagation_steps: 1
mode: [score, fit]
runner:
- {name: score, class: infer, phases: [second], init_model_path: increment}
- {name: fit, class: train, phases: [first], epochs: 5, init_model_path: ""}
phase:
- {name: second, dataset_name: held_out}
- {name: first, dataset_name: past, model: "{workspace}/model.py"}
"""


class Result(NamedTuple):
    config: Config
    outcomes: dict[str, str]
    warnings: str

    def model(self, *keys):
        return [getattr(self.config.models["main"], key) for key in keys]


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def euler_node(node, neighbor, **more):
    return json.dumps({"node_id": node, "node_type": 0, "neighbor": neighbor, **more}) + "\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("job/data/click.txt", "1\t20\n2\t21\n")
    write("job/data/buy.txt", "1\t21\t0.5\n")
    write("job/data/types.txt", "u\t1\ts 1:5,2:6\nu\t2\ts 1:7\ni\t20\ni\t21\ni\t30\n")
    write("job/data/train/part.txt", "1,2\t3\n1\t2\n5\t7\n")
    write("graph/a.json", euler_node(1, {"0": {"2": 2.0}, "7": {"9": 1.0}}) + euler_node(2, {"1": {"1": 1.0}}))
    write("graph/b.json", euler_node(9, {}))
    write("graph/meta.json", '{\n"node_type_num": 1,\n"edge_type_num": 8\n}')
    write("graph/a.dat", "\0\1\2")


def run(*arguments, out="out/job.yaml"):
    system, *rest = arguments
    output = CliRunner().invoke(app, ["import", system, "--out", out, *rest], catch_exceptions=False).stdout
    outcomes = dict(re.findall(r"^(\S+) +(mapped|not needed|unsupported) ", output, re.MULTILINE))
    return Result(load_config(out), outcomes, "\n".join(re.findall(r"^warning: (.*)", output, re.MULTILINE)))


def graph4rec(**changes):
    settings = {key: value for key, value in (GRAPH4REC | changes).items() if value != ...}
    write("job/configs/theirs.yaml", yaml.safe_dump(settings))
    return run("graph4rec", "job/configs/theirs.yaml")


def euler(flags):
    return run("euler", "--", *shlex.split(flags))


def rows(entry, columns=None):
    columns = columns or entry.columns
    files = [file for path in entry.path for file in list_files(path)]
    splits = [split for file in files for split in plan_splits(file, entry, columns).splits]
    return [tuple(row.values())[1:-2] for split in splits for batch in read_split(split) for row in batch.to_pylist()]


def test_graph4rec_maps_its_settings_and_reads_its_files():
    result = graph4rec()
    config = result.config
    assert (result.outcomes.keys(), result.warnings) == (GRAPH4REC.keys(), "")
    assert (result.outcomes["walk_len"], result.outcomes["lr"]) == ("mapped", "not needed")
    assert result.model("dim", "walk_length", "walks_per_node", "window", "negatives", "epochs") == [
        64,
        24,
        7,
        3,
        10,
        2,
    ]
    assert result.model("metapaths") == [["u -u2click2i-> i -u2buy2i-> u"]]
    assert (config.name, config.id_type, config.export.formats) == ("walks_0712", "int", ["parquet", "graph4rec"])
    assert rows(config.edges["u2click2i"]) == [("1", "20"), ("2", "21")]
    assert rows(config.edges["u2buy2i"]) == [("1", "21", "0.5")]
    assert rows(config.nodes["i"], {"id": config.nodes["i"].id}) == [("20",), ("21",), ("30",)]


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"num_nodes": 7}, "num_nodes is 7, but the data has 5 nodes, and the largest ID is 30"),
        ({"meta_path": "u2buy2i-i2click2u-u2click2i"}, "its walks have 4 nodes, not 24"),
        ({"win_sise": 3}, 'win_sise is unknown, and has no effect on the config. Did you mean "win_size"?'),
        ({"slots": ["1", "2"]}, "a walk model does not train on features"),
        ({"slots": ["1"], "ntype2files": "i:data/types.txt"}, "no file of ntype2files has any"),
        ({"model_type": "Other"}, "The config trains metapath2vec on the same walks"),
        ({"warm_start_from": "ckpt/"}, "that checkpoint is not read"),
        ({"ntype2files": "shop:data/types.txt"}, '"shop", which no edge type joins'),
        ({"ntype2files": "u:data/click.txt"}, 'no row has the type "u"'),
        ({"etype2files": "u2click2i:gone.txt,u2buy2i:gone.txt"}, "no count was compared with it: no file is at"),
    ],
)
def test_graph4rec_warnings(changes, says):
    assert says in graph4rec(**changes).warnings


def unsupported(result):
    return {key for key, outcome in result.outcomes.items() if outcome == "unsupported"}


@pytest.mark.parametrize(
    ("changes", "model", "lost"),
    [
        ({"sage_layer_type": "GraphSageMeanConv"}, {"algorithm": "graphsage", "fanouts": [8, 4]}, ""),
        ({"sage_layer_type": "GraphSageSumConv", "hidden_size": 64}, {"algorithm": "gin"}, ""),
        ({"sage_layer_type": "GINConv", "res_alpha": 0.9}, {"algorithm": "gin"}, "res_alpha"),
        ({"sage_layer_type": "GATConv", "embed_size": 10}, {"algorithm": "gat", "dim": 10, "heads": 2}, ""),
        ({"sage_layer_type": "LightGCNConv", "hidden_size": 8}, {"algorithm": "lightgcn", "layers": 2}, "hidden_size"),
        ({"sage_layer_type": "NGCFConv"}, {"algorithm": "graphsage"}, "sage_layer_type"),
        (
            {"sage_layer_type": "GATConv", "interact_mode": "gatne"},
            {"algorithm": "gatne", "fanouts": [8], "epochs": None},
            "sage_layer_type sample_num_list",
        ),
    ],
)
def test_graph4rec_gnns(changes, model, lost):
    result = graph4rec(model_type="SageModel", sample_num_list=[8, 4], **changes)
    assert result.model(*model) == list(model.values())
    assert unsupported(result) == {"meta_path", "walk_len", "walk_times", "win_size", *lost.split()}
    assert "unknown" not in result.warnings
    assert "#   walk_len\n" in Path("out/job.yaml").read_text()


def test_a_graph4rec_gnn_starts_from_a_walk_model_and_reads_its_slots():
    result = graph4rec(model_type="SageModel", warm_start_from="ckpt/", slots=[1])
    walks, features = result.config.models["walks"], result.config.features
    assert result.model("init_from", "warm_start") == ["walks", False]
    assert (walks.algorithm, walks.dim, walks.walk_length, walks.epochs) == ("metapath2vec", 64, 24, 2)
    assert (list(features), unsupported(result)) == (["u"], set())
    assert rows(features["u"]) == [("1", "s 1:5,2:6"), ("2", "s 1:7")]
    assert "also have the slots 2, and every slot is used" in result.warnings


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"meta_path": "u2click2i-u2buy2i"}, '"u2click2i" ends on i, but "u2buy2i" starts on u'),
        ({"meta_path": "u2clik2i"}, 'Did you mean "u2click2i"'),
        ({"symmetry": False}, "Set symmetry: True"),
        ({"etype2files": "clicks:a.txt"}, "does not give its two node types"),
        ({"etype2files": "a.txt"}, "entry 1 of etype2files is not name:path"),
        ({"etype2files": ..., "etype2file": "u2i:a"}, 'Is "etype2file" meant to be it'),
        ({"walk_len": "long"}, "walk_len is 'long', but it should be a whole number"),
        ({"model_type": "SageModel", "sample_num_list": ["x"]}, "should be a list of whole numbers"),
        ({"neg_num": 1000}, "models.main.negatives: got 1000"),
    ],
)
def test_graph4rec_mistakes_write_nothing(changes, says):
    with pytest.raises(InputError, match=says):
        graph4rec(**changes)
    assert not Path("out").exists()


def test_an_existing_config_is_replaced_only_on_request():
    write("out/job.yaml", "mine")
    with pytest.raises(InputError, match="--force"):
        graph4rec()
    assert Path("out/job.yaml").read_text() == "mine"
    assert run("graph4rec", "job/configs/theirs.yaml", "--force").config.name == "walks_0712"
    with pytest.raises(InputError, match="the file being imported"):
        run("graph4rec", "job/configs/theirs.yaml", "--force", out="job/configs/theirs.yaml")


def test_euler_maps_its_flags_and_reads_its_graph():
    result = euler(
        "python -m tf_euler --data_dir graph --model=deepwalk --max_id 9 --walk_len 3 --walk_q .5 --noxent_loss "
        "--left_win_size 2 -dim 16 --all_node_type -1 --fanouts 5,5 --all_edge_type 0,1"
    )
    assert result.model("algorithm", "dim", "walk_length", "window", "p", "q") == ["node2vec", 16, 4, 5, 1, 0.5]
    assert {flag: outcome for flag, outcome in result.outcomes.items() if outcome != "mapped"} == {
        "--xent_loss": "unsupported",
        "--left_win_size": "unsupported",
        "--all_node_type": "not needed",
        "--fanouts": "not needed",
    }
    link = result.config.edges["link"]
    assert (len(result.outcomes), result.warnings, result.config.max_id, link.directed) == (11, "", 9, True)
    assert link.path[0].endswith("/graph/*.json")
    assert rows(link) == [("1", "2", "2.0"), ("2", "1", "1.0")]
    assert rows(result.config.nodes["node"], {"id": "id"}) == [("1",), ("2",), ("9",)]


def test_euler_keeps_its_defaults_and_points_out_slips():
    result = euler("--data_dir graph --model line --xnet_loss --max_id 5 --num_negs 2 --num_negs 3 stray")
    assert result.model("algorithm", "order", "dim", "negatives") == ["line", 1, 256, 3]
    for words in ('Did you mean "--xent_loss"?', "--max_id is 5, but", "given twice", "belongs to no flag"):
        assert words in result.warnings
    assert (result.config.max_id, result.config.id_type) == (None, "int")


def test_euler_without_its_features_and_labels_learns_from_edges_and_uint64_ids_stay_text():
    write("graph/b.json", euler_node(2**64 - 1, {}))
    result = euler("--data_dir graph --feature_idx 1")
    assert (result.model("algorithm", "supervised"), unsupported(result)) == (["graphsage", False], {"--feature_idx"})
    for words in ("no node has that dense feature", "needs the labels of --label_idx"):
        assert words in result.warnings
    assert (result.config.features, result.config.id_type_of("node")) == ({}, None)


@pytest.fixture
def labelled():
    first = euler_node(9, {}, float_feature={"0": [1.0, 0.0, 1.0], "1": [0.5, -2]})
    write("graph/b.json", first + euler_node(10, {}, node_type=2, float_feature={"0": [0, 1, 0], "1": []}))


@pytest.mark.usefixtures("labelled")
def test_euler_reads_features_and_labels_from_the_graph():
    result = euler("--data_dir graph --feature_idx 1 --feature_dim 2 --label_idx 0 --label_dim 3 --fanouts 4,3,2")
    assert result.model("algorithm", "supervised", "fanouts") == ["graphsage", True, [4, 3, 2]]
    assert (result.warnings, unsupported(result)) == ("", set())
    assert rows(result.config.features["node"]) == [("1", None), ("2", None), ("9", "0.5 -2"), ("10", None)]
    labels = result.config.labels
    found = rows(labels, labels.model_dump(include={"id", "label", "split"}))
    assert found[2:] == [("9", "0", "train"), ("9", "2", "train"), ("10", "1", "test")]


@pytest.mark.usefixtures("labelled")
@pytest.mark.parametrize(
    ("flags", "model", "lost", "says"),
    [
        ("--model graphsage --num_negs 5", {"algorithm": "graphsage", "supervised": False, "negatives": 512}, "", ""),
        ("--model scalable_sage --store_learning_rate 1", {"algorithm": "graphsage", "supervised": True}, "", ""),
        ("--model gcn --aggregator gcn", {"algorithm": "graphsage"}, "--aggregator", "there is no GCN"),
        ("--model scalable_gcn --aggregator attention", {"algorithm": "gat", "heads": 1}, "", "there is no GCN"),
        ("--model gat --head_num 8", {"algorithm": "gat", "heads": 8, "supervised": True}, "", ""),
        ("--model gat --head_num 6 --use_residual", {"heads": 2}, "--head_num --use_residual", ""),
        ("--model lshne", {"algorithm": "deepwalk"}, "--model --label_idx", "is not supported"),
        ("--label_idx 1", {"supervised": True}, "", "other numbers than 0 and 1, such as 0.5 -2"),
    ],
)
def test_euler_gnns(flags, model, lost, says):
    result = euler(f"--data_dir graph --label_idx 0 {flags}")
    assert (result.model(*model), unsupported(result)) == (list(model.values()), set(lost.split()))
    assert says in result.warnings if says else not result.warnings


def test_the_features_of_an_euler_document_go_by_name():
    def node(number, **dense):
        features = [{"name": name, "type": "dense", "value": value} for name, value in dense.items()]
        return {"id": number, "type": 0, "features": [*features, {"name": "tags", "type": "sparse", "value": [7]}]}

    nodes = [node(1, size=[1.5, 2], kind=[3.0]), node(2, kind=[0]), node(3, size=[[1]], kind=[1])]
    write("v2/graph.json", json.dumps({"nodes": nodes, "edges": [{"src": 1, "dst": 2, "type": 0}]}))
    config = euler("--data_dir v2 --feature_idx size --label_idx kind --train_node_type -1").config
    assert rows(config.features["node"]) == [("1", "1.5 2"), ("2", None), (None, None)]
    assert rows(config.labels, {"label": config.labels.label}) == [("3",), ("0",), ("1",)]
    assert config.labels.split is None
    table = sniff(config.labels.path[0].replace("*", "graph"), config.labels, {})
    assert table.names == ("id", "type", "float_size", "float_kind", "uint64_tags")


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--data_dri graph", 'Is "--data_dri" meant to be it'),
        ("--data_dir graph --model node2vek", 'Did you mean "node2vec"'),
        ("--data_dir graph/a.dat", "binary .dat files cannot be read"),
        ("--data_dir graph --aggregator maxpol", 'Did you mean "maxpool"'),
        ("--data_dir graph --fanouts 5;5", "should be a list of whole numbers"),
        ("--data_dir graph --dim big", "it should be a whole number"),
        ("--data_dir memory://me:hunter2@host/graph", "holds a password"),
    ],
)
def test_euler_mistakes(flags, says):
    with pytest.raises(InputError, match=says) as caught:
        euler(flags)
    assert "hunter2" not in str(caught.value)


def test_paddlerec_without_test_files_tests_nothing():
    write("job/config.yaml", PADDLEREC.replace("propagation_steps: 1", "propogation_steps: 2"))
    result = run("paddlerec", "job/config.yaml")
    assert unsupported(result) == {"dataset.held_out.data_path", "hyper_parameters.gnn_propogation_steps"}
    assert not result.config.sessions.has_test


def test_paddlerec_becomes_srgnn_and_keeps_its_counts_current():
    write("job/config.yaml", PADDLEREC)
    write("job/data/test/part.txt", "1\t2\n")
    result = run("paddlerec", "job/config.yaml", out="job/ours.yaml")
    sessions = "sessions:\n  path: data/train\n  format: paddlerec\n  test_path: data/test\n"
    assert sessions in Path("job/ours.yaml").read_text()
    assert result.model("algorithm", "variant", "dim", "epochs") == ["srgnn", "niser", 32, 5]
    assert result.config.propagate[0].set == {
        "hyper_parameters.sparse_feature_number": "{{ nodes.item.max_id + 1 }}",
        "hyper_parameters.corpus_size": "{{ sessions.num_examples }}",
    }
    assert len(result.outcomes) == 22
    assert unsupported(result) == {"hyper_parameters.gnn_propagation_steps"}
    for words in ("add variant: paper", "is 43098, but", "it should be 8", 'Did you mean "gnn_propogation_steps"'):
        assert words in result.warnings
    assert "corpus_size" not in result.warnings
    write("job/data/train/more.txt", "1,900,3\t4\n")
    assert "it should be 901" in run("paddlerec", "job/config.yaml", out="job/again.yaml").warnings
