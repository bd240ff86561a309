"""Training jobs for the neural models, on generated data and without Spark."""

import numpy as np

from graphmill.config.edges import open_directions
from graphmill.config.schema import Config
from graphmill.dataset.clicks import Clicks
from graphmill.models.neural.session_encoder import Encoder
from graphmill.models.neural.session_graphs import session_graphs
from graphmill.store.chunks import read_trained
from graphmill.store.location import Location
from graphmill.store.outputs import Labelled, LabelSplit, NodeType, Walks
from graphmill.store.parts import normalize, read_array, write_array
from graphmill.train.job import GraphJob, SessionJob
from walks.stored_graph import RELATIONS, store_graph

NUM_ITEMS, NUM_NODES, NUM_COMMUNITIES = 60, 120, 4
COMMUNITIES = np.arange(NUM_ITEMS + NUM_NODES) % NUM_COMMUNITIES
MODELS = {
    "niser": {"algorithm": "srgnn", "negatives": 20},
    "paper": {"algorithm": "srgnn", "variant": "paper", "learning_rate": 0.02},
    "lightgcn": {"algorithm": "lightgcn"},
    "sampled lightgcn": {"algorithm": "lightgcn", "layers": 2, "fanouts": [3, 3]},
    "graphsage": {"algorithm": "graphsage"},
    "gat": {"algorithm": "gat"},
    "gin": {"algorithm": "gin"},
    "gatne": {"algorithm": "gatne"},
    "supervised graphsage": {"algorithm": "graphsage", "supervised": True, "epochs": 60, "learning_rate": 0.02},
    "supervised gat": {"algorithm": "gat", "supervised": True, "epochs": 60, "learning_rate": 0.02},
}


def planted_edges():
    """In each relation, nine edges in ten stay within a community."""
    random, edges = np.random.default_rng(0), {}
    for name in RELATIONS:
        first, count = (0, NUM_ITEMS) if name == "likes" else (NUM_ITEMS, NUM_NODES)
        src = NUM_ITEMS + random.integers(NUM_NODES, size=500)
        stray = random.integers(NUM_COMMUNITIES, size=500) * (random.random(500) < 0.1)
        dst = (
            first
            + random.integers(count // NUM_COMMUNITIES, size=500) * NUM_COMMUNITIES
            + (src + stray) % NUM_COMMUNITIES
        )
        edges[name] = dict.fromkeys(zip(src.tolist(), dst.tolist(), strict=True), 1.0)
    return edges


def _common(folder, config, train):
    return {
        "name": "main",
        "model": config.models["main"],
        "seed": 0,
        "settings": train or {},
        "identity": config.models["main"].training_settings(),
        "stage_url": str(folder / "train"),
        "checkpoints_url": str(folder / "checkpoints"),
    }


def graph_job(folder, model, train=None, edges=None, num_items=NUM_ITEMS, num_nodes=NUM_NODES):
    """A supervised model learns the communities from the labels of one node in three."""
    labels = {"path": "-"} if model.get("supervised") else None
    config = Config.model_validate({"name": "job", "edges": RELATIONS, "labels": labels, "models": {"main": model}})
    root = Location(str(folder / "graph"))
    graph = store_graph(root, edges or planted_edges(), num_items, num_nodes, num_shards=3)
    rows = np.arange(num_items, num_items + num_nodes, 3)
    stored = write_array(
        root, "labels", np.column_stack([rows, rows % NUM_COMMUNITIES, np.full_like(rows, LabelSplit.train)])
    )
    return GraphJob(
        **_common(folder, config, train),
        types=graph.types,
        graph=graph,
        graph_url=root.url,
        directions=open_directions(config.edges),
        labelled=labels and Labelled(classes=list("abcd"), labels=stored, several=False),
        labels_url=root.url,
    )


def session_job(folder, model, train=None, num_sessions=600):
    """Each click is on the item after the one before."""
    config = Config.model_validate(
        {"name": "job", "sessions": {"path": "-", "format": "lines"}, "models": {"main": model}}
    )
    random = np.random.default_rng(0)
    lengths = random.integers(2, 6, num_sessions)
    items = np.concatenate([(random.integers(NUM_ITEMS) + np.arange(length)) % NUM_ITEMS for length in lengths])
    examples = Clicks(items, np.append(0, lengths.cumsum())).examples(4, every_prefix=True).astype(np.int32)
    stored = write_array(Location(str(folder / "walks")), "examples", examples, part_bytes=4000)
    return SessionJob(
        **_common(folder, config, train),
        types=[NodeType(name="item", first_row=0, count=NUM_ITEMS, integer=True, parts=[])],
        walks=Walks(walks=stored, per_epoch=len(examples), short=0),
        walks_url=str(folder / "walks"),
    )


def vectors_of(job, trained):
    return read_trained(Location(job.stage_url), trained, 0, job.num_nodes)[0]


def make_job(folder, model, train=None):
    return (session_job if model["algorithm"] == "srgnn" else graph_job)(folder, model, train)


def quality(job, trained):
    """The share of next items, of unseen labels, or of nearest neighbours' communities that are right."""
    vectors = vectors_of(job, trained)
    weights = {name: read_array(Location(job.stage_url), each) for name, each in trained.weights.items()}
    if isinstance(job, SessionJob):
        graphs = session_graphs((np.arange(NUM_ITEMS)[:, None] + [-2, -1]) % NUM_ITEMS)
        guesses = (Encoder(weights).encode(vectors[graphs.items], graphs) @ vectors.T).argmax(1)
        return (guesses == np.arange(NUM_ITEMS)).mean()
    if job.labelled:
        guesses = (vectors @ weights["head.weight"].T + weights["head.bias"]).argmax(1)
        return (guesses == COMMUNITIES)[NUM_ITEMS + 1 :: 3].mean()
    cosines = normalize(vectors[NUM_ITEMS:]) @ normalize(vectors[NUM_ITEMS:]).T
    nearest = np.argsort(-cosines)[:, 1:16]
    return (COMMUNITIES[NUM_ITEMS + nearest] == COMMUNITIES[NUM_ITEMS:, None]).mean()
