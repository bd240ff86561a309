"""The examples that keep other systems' counts up to date."""

from collections import Counter
from pathlib import Path

import yaml

from graphmill.config.loader import load_config
from graphmill.config.propagate import propagate
from graphmill.dataset.stats import make_stats
from graphmill.store.outputs import NodeType, RowCounts

EXAMPLES = Path(__file__).parents[2] / "examples/propagate"


def render(system, **max_ids):
    config = load_config(EXAMPLES / system / "job.yaml")
    types = [NodeType.model_construct(name=kind, count=5) for kind in config.node_types]
    rows = [RowCounts(read=70, newest=None, rejected={}, dropped={})]
    stats = make_stats(
        types, list(enumerate(map(max_ids.get, config.node_types))), dict.fromkeys(config.edges, 60), Counter(), rows
    )
    stats["sessions"] = {"count": 20, "num_items": 5, "num_examples": 45}
    return {entry.name: propagate(entry, Path(entry.source).read_text(), stats) for entry in config.propagate}


def test_euler():
    script = render("euler", node=56944)["train.sh"]
    assert "--max_id 56944 \\\n" in script
    assert '"${DATA_DIR:-data}"' in script


def test_graph4rec():
    assert "\nnum_nodes: 3000 # rows" in render("graph4rec", u=1999, i=2999)["graphsage.yaml"]


def test_paddlerec():
    files = render("paddlerec", item=43097)
    settings = yaml.safe_load(files["config.yaml"])["hyper_parameters"]
    assert settings == {"sparse_feature_number": 43098, "sparse_feature_dim": 100, "corpus_size": 45}
    assert files["config.txt"] == "43098\n45\n"
