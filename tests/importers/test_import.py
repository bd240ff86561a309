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
    verdicts: dict[str, str]
    warnings: str

    def model(self, *keys):
        return [getattr(self.config.models["main"], key) for key in keys]


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def euler_node(node, neighbor):
    return json.dumps({"node_id": node, "node_type": 0, "neighbor": neighbor}) + "\n"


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
    verdicts = dict(re.findall(r"^(\S+) +(mapped|not needed|unsupported) ", output, re.MULTILINE))
    return Result(load_config(out), verdicts, "\n".join(re.findall(r"^warning: (.*)", output, re.MULTILINE)))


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
    assert (result.verdicts.keys(), result.warnings) == (GRAPH4REC.keys(), "")
    assert (result.verdicts["walk_len"], result.verdicts["lr"]) == ("mapped", "not needed")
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
        ({"warm_start_from": "ckpt/"}, "that checkpoint is not read"),
        ({"ntype2files": "shop:data/types.txt"}, '"shop", which no edge type joins'),
        ({"ntype2files": "u:data/click.txt"}, 'no row has the type "u"'),
        ({"etype2files": "u2click2i:gone.txt,u2buy2i:gone.txt"}, "no count was compared with it: no file is at"),
    ],
)
def test_graph4rec_warnings(changes, says):
    assert says in graph4rec(**changes).warnings


def test_a_graph4rec_gnn_is_plainly_replaced():
    result = graph4rec(model_type="SageModel", sage_layer_type="GATConv", slots=["1"])
    unsupported = {key for key, verdict in result.verdicts.items() if verdict == "unsupported"}
    assert unsupported == {"model_type", "sage_layer_type", "slots"}
    assert "trains metapath2vec on the same walks" in result.warnings
    assert "#   sage_layer_type\n" in Path("out/job.yaml").read_text()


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
    assert {flag: verdict for flag, verdict in result.verdicts.items() if verdict != "mapped"} == {
        "--xent_loss": "unsupported",
        "--left_win_size": "unsupported",
        "--all_node_type": "not needed",
        "--fanouts": "not needed",
    }
    link = result.config.edges["link"]
    assert (len(result.verdicts), result.warnings, result.config.max_id, link.directed) == (11, "", 9, True)
    assert link.path[0].endswith("/graph/*.json")
    assert rows(link) == [("1", "2", "2.0"), ("2", "1", "1.0")]
    assert rows(result.config.nodes["node"], {"id": "id"}) == [("1",), ("2",), ("9",)]


def test_euler_keeps_its_defaults_and_points_out_slips():
    result = euler("--data_dir graph --model line --xnet_loss --max_id 5 --num_negs 2 --num_negs 3 stray")
    assert result.model("algorithm", "order", "dim", "negatives") == ["line", 1, 256, 3]
    for words in ('Did you mean "--xent_loss"?', "--max_id is 5, but", "given twice", "belongs to no flag"):
        assert words in result.warnings
    assert (result.config.max_id, result.config.id_type) == (None, "int")


def test_an_euler_gnn_is_plainly_replaced_and_uint64_ids_stay_text():
    write("graph/b.json", euler_node(2**64 - 1, {}))
    result = euler("--data_dir graph --feature_idx 1")
    assert (result.model("algorithm"), result.verdicts["--feature_idx"]) == (["deepwalk"], "unsupported")
    assert "graphsage_supervised, the default, is not supported" in result.warnings
    assert result.config.id_type_of("node") is None


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--data_dri graph", 'Is "--data_dri" meant to be it'),
        ("--data_dir graph --model node2vek", 'Did you mean "node2vec"'),
        ("--data_dir graph/a.dat", "binary .dat files cannot be read"),
        ("--data_dir graph --dim big", "it should be a whole number"),
        ("--data_dir memory://me:hunter2@host/graph", "holds a password"),
    ],
)
def test_euler_mistakes(flags, says):
    with pytest.raises(InputError, match=says) as caught:
        euler(flags)
    assert "hunter2" not in str(caught.value)


def test_paddlerec_becomes_a_click_graph_and_keeps_its_counts_current():
    write("job/config.yaml", PADDLEREC)
    result = run("paddlerec", "job/config.yaml", out="job/ours.yaml")
    assert rows(result.config.edges["next_click"]) == [("2", "3"), ("1", "2"), ("5", "7")]
    assert "path: data/train\n" in Path("job/ours.yaml").read_text()
    assert result.model("algorithm", "dim") == ["deepwalk", 32]
    assert list(result.config.propagate[0].set) == [
        "hyper_parameters.sparse_feature_number",
        "hyper_parameters.corpus_size",
    ]
    assert len(result.verdicts) == 22
    assert result.verdicts["dataset.held_out.data_path"] == result.verdicts["runner.fit.epochs"] == "unsupported"
    for words in ("does not predict", "is 43098, but", "it should be 8", 'Did you mean "gnn_propogation_steps"'):
        assert words in result.warnings
    assert "corpus_size" not in result.warnings
    write("job/data/train/more.txt", "1,900,3\t4\n")
    assert "it should be 901" in run("paddlerec", "job/config.yaml", out="job/again.yaml").warnings
