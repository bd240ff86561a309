"""The neural models on public data, through the whole pipeline. `python -m benchmarks.quality DATA [NAME ...]`

Choose settings with `--validation --set KEY=VALUE`, which never reads a test split.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import yaml
from sklearn.metrics import roc_auc_score

from benchmarks.results import report
from benchmarks.trial import Trial, read_rows
from graphmill.store.parts import normalize

K = 20

# Yields what was scored, the measure, and its value.
Scores = Iterator[tuple[str, str, float]]


def diginetica(data: Path, trial: Trial, validation: bool) -> Scores:
    split = {"test_fraction": 0.03} if validation else {"test_path": str(data / "diginetica/test_sessions.txt")}
    sessions = {"path": str(data / "diginetica/train_sessions.txt.gz"), "format": "lines", **split}
    trial.run({"main": {"algorithm": "srgnn"}}, sessions=sessions)
    metrics = trial.metrics()
    for name, key in (("srgnn", "model"), ("item-kNN", "item_knn"), ("popularity", "popularity")):
        yield name, "Recall@20", metrics["evaluation"]["metrics"]["links"][key]["recall"]
        yield name, "MRR@20", metrics["evaluation"]["metrics"]["links"][key]["mrr"]
    yield "srgnn", "examples/s", round(metrics["examples"] / metrics["seconds"])


def gowalla(data: Path, trial: Trial, validation: bool) -> Scores:
    def visits(name: str) -> list[tuple[str, str]]:
        return [(user, item) for user, items in read_rows(data / f"gowalla/{name}.tsv.gz") for item in items.split()]

    train, test = _split(visits("train"), 0.05) if validation else (visits("train"), visits("test"))
    edges = {"visit": {"path": trial.write("visits.tsv", train), "src_type": "user", "dst_type": "item"}}
    lists = {"for_user": {"from": "user", "to": "item", "k": K, "exclude": "visit"}}
    trial.run({"main": {"algorithm": "lightgcn", "topk": lists}}, edges=edges)
    yield "lightgcn", "Recall@20", _recall(trial.lists("for_user"), test)


def cora(data: Path, trial: Trial, validation: bool) -> Scores:
    folder = data / "cora-planetoid"
    splits = dict(read_rows(folder / "split.tsv"))
    labels = [(node, label, splits[node]) for node, label in read_rows(folder / "labels.tsv")]
    trial.run(
        {"main": {"algorithm": "gat"}, "graphsage": {"algorithm": "graphsage"}},
        edges={"cites": {"path": str(folder / "edges.tsv")}},
        features={"node": {"path": str(folder / "features.tsv"), "bags": 1}},
        labels={
            "path": trial.write("labels.tsv", [row for row in labels if not (validation and row[2] == "test")]),
            "split": 2,
        },
    )
    for name, model in (("gat", "main"), ("graphsage", "graphsage")):
        found = trial.metrics(model)["evaluation"]["metrics"]["labels"]
        yield name, "accuracy", found["validation_accuracy" if validation else "accuracy"]


def gatne(data: Path, trial: Trial, validation: bool) -> Scores:
    """As in the paper: cosines of true edges against non-edges, averaged over the relations, among known nodes."""
    cases = read_rows(data / f"gatne-amazon/{'valid' if validation else 'test'}.tsv")
    path, relations = str(data / "gatne-amazon/train.tsv.gz"), sorted({case[0] for case in cases})
    edges = {name: {"path": path, "src": 1, "dst": 2, "where": {"0": name}} for name in relations}
    trial.run({"main": {"algorithm": "gatne"}, "deepwalk": {"algorithm": "deepwalk"}}, edges=edges)

    def score(model: str, by_relation: bool) -> float:
        scores = []
        for relation in relations:
            embeddings = trial.load(model, relation if by_relation else None)
            vectors = dict(zip(embeddings.ids(), normalize(embeddings.vectors()), strict=True))
            known = [case[1:] for case in cases if case[0] == relation and {*case[1:3]} <= vectors.keys()]
            scores.append(
                roc_auc_score([int(truth) for *_, truth in known], [vectors[a] @ vectors[b] for a, b, _ in known])
            )
        return float(np.mean(scores))

    yield "gatne, a vector for each relation", "ROC-AUC", score("main", True)
    yield "gatne, one vector", "ROC-AUC", score("main", False)
    yield "deepwalk", "ROC-AUC", score("deepwalk", False)


def new_items(data: Path, trial: Trial, validation: bool) -> Scores:
    """A tenth of the items lose all their edges, and are ranked for the users who rated them."""
    folder = data / "amazon-hin"
    ratings = [(user, item) for user, item, *_ in read_rows(folder / "user_item.tsv.gz")]
    kept, new = _split(sorted({item for _, item in ratings}), 0.1)
    kept, new = _split(kept, 0.1) if validation else (kept, new)
    train, test = ([pair for pair in ratings if pair[1] in items] for items in (set(kept), set(new)))
    models = {"main": {"algorithm": "lightgcn"}, **{name: {"algorithm": name} for name in ("graphsage", "deepwalk")}}
    trial.run(
        models,
        edges={"rates": {"path": trial.write("ratings.tsv", train), "src_type": "user", "dst_type": "item"}},
        features={
            name: {"path": str(folder / f"item_{name}.tsv"), "type": "item", "slots": 1}
            for name in ("brand", "category", "view")
        },
    )
    users = sorted({user for user, _ in test} & {user for user, _ in train})
    for name, settings in models.items():
        embeddings = trial.load(name)
        vectors = embeddings.vectors("item", new)
        scores = (
            embeddings.vectors("user", users)
            @ (vectors if settings["algorithm"] == "lightgcn" else normalize(vectors)).T
        )
        lists = {user: [new[place] for place in np.argsort(-row)[:K]] for user, row in zip(users, scores, strict=True)}
        yield settings["algorithm"], "Recall@20", _recall(lists, test)
    # A new item has no popularity of its own. One rival goes by its brand's, and one is told the future.
    brands, counts, by_brand = (
        dict(read_rows(folder / "item_brand.tsv")),
        Counter(item for _, item in train),
        defaultdict(list),
    )
    for item, count in counts.items():
        by_brand[brands[item]].append(count)
    rivals = {
        "popularity of the brand": {item: np.mean(by_brand[brands[item]] or [*counts.values()]) for item in new},
        "popularity, known in advance": Counter(item for _, item in test),
    }
    for name, popularity in rivals.items():
        yield name, "Recall@20", _recall(dict.fromkeys(users, sorted(new, key=popularity.get, reverse=True)[:K]), test)
    yield "chance", "Recall@20", K / len(new)


def _split(rows: list, share: float) -> tuple[list, list]:
    held = np.random.default_rng(0).random(len(rows)) < share
    return [row for row, out in zip(rows, held, strict=True) if not out], [
        rows[place] for place in np.flatnonzero(held)
    ]


def _recall(lists: dict[str, list[str]], pairs: list[tuple[str, str]]) -> float:
    wanted = defaultdict(set)
    for user, item in pairs:
        wanted[user].add(item)
    return float(np.mean([len(items.intersection(lists.get(user, ()))) / len(items) for user, items in wanted.items()]))


CASES: dict[str, Callable[[Path, Trial, bool], Scores]] = {
    case.__name__: case for case in (diginetica, gowalla, cora, gatne, new_items)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets' folders")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CASES)}; by default, all")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1])
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for the first model")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()}. Choose from {', '.join(CASES)}")
    overrides = {key: yaml.safe_load(value) for key, value in (each.split("=", 1) for each in arguments.set)}
    rows = []
    for name, ranks in ((name, ranks) for name in arguments.names or CASES for ranks in arguments.ranks):
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(Path(folder), ranks, overrides)
            for model, measure, value in CASES[name](arguments.data.resolve(), trial, arguments.validation):
                scored = {"data": name, "ranks": ranks, "model": model, "measure": measure, "value": round(value, 4)}
                rows.append(scored | {"seconds, whole run": round(trial.seconds)})
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
