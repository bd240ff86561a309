"""`embed` keeps two kinds of node apart, and takes every algorithm that needs no further setting."""

import numpy as np
import pandas as pd
import pytest

import graphmill
from graphmill.config import registry
from graphmill.errors import InputError
from graphmill.quickstart.configs import embeddings_config

NEED_MORE = {"metapath2vec": "metapaths: this key is required", "srgnn": "trains on sessions"}
RNG = np.random.default_rng(0)
RATINGS = np.c_[RNG.integers(1, 101, 3000), RNG.integers(1, 161, 3000)]
LOOPLESS = RATINGS[RATINGS[:, 0] != RATINGS[:, 1]]


def as_csv(pairs, header=""):
    return header + "".join(f"{src},{dst}\n" for src, dst in pairs)


def configure(project, text, algorithm="prone", **relation):
    project.write("edges.csv", text)
    files, out = [str(project.folder / "edges.csv")], project.folder / "out"
    return embeddings_config(files, relation, {"algorithm": algorithm}, None, out)


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        ("user,item\n1,2\n2,1\n3,1\n", "user and item seem to hold users and items"),
        ("Song ID,userId\nann,bob\nbob,eve\n", "Song ID and userId seem to hold users and items"),
        (as_csv(RATINGS), "two kinds of node, up to 100 and 160"),
        (as_csv(RATINGS[RATINGS[:, 0].argsort()], "student,course\n"), "two kinds of node, up to 100 and 160"),
        (as_csv(enumerate(RNG.permutation(400) % 200)), "two kinds of node, up to 399 and 199"),
    ],
    ids=["named", "text", "no header", "unknown names", "sparse"],
)
def test_two_kinds_with_the_same_ids_stop_until_their_types_are_given(project, text, sign):
    with pytest.raises(InputError, match=f"(?s)edges.csv: .*{sign}.*--src-type user --dst-type item"):
        configure(project, text)
    assert not (project.folder / "out").exists()
    assert configure(project, text, src_type="a", dst_type="b").node_types == ["a", "b"]
    assert configure(project, text, src_type="node", dst_type="node").node_types == ["node"]


@pytest.mark.parametrize(
    "text",
    [
        "user,item\nu1,i2\nu2,i1\n",
        "user,friend\n1,2\n2,3\n",
        "user_a,user_b\n1,2\n2,3\n",
        as_csv(LOOPLESS),
        as_csv([*LOOPLESS, *((node, node) for node in range(1, 101))]),
        as_csv(RNG.integers(0, 100, (3000, 2))),
        as_csv((child, (child - 1) // 2) for child in range(1, 500)),
        as_csv(zip(np.arange(2000) // 4, pd.factorize(RNG.integers(0, 3000, 2000))[0], strict=True)) + "499,3\n",
        "user,item\n",
    ],
    ids=["apart", "friends", "both users", "no loops", "a loop each", "random", "tree", "crawl", "empty"],
)
def test_an_ordinary_graph_needs_no_types(project, text):
    assert configure(project, text).node_types == ["node"]


@pytest.mark.parametrize("algorithm", NEED_MORE)
def test_an_algorithm_that_needs_more_says_what(project, algorithm):
    with pytest.raises(InputError, match=NEED_MORE[algorithm]):
        configure(project, "a,b\n", algorithm)


def test_a_table_of_users_and_items_is_stopped_too():
    with pytest.raises(InputError, match="In Python these are src_type and dst_type"):
        graphmill.embed(pd.DataFrame(RATINGS, columns=["customer_id", "sku"]), algorithm="fastrp")


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", sorted(set(registry.names()) - set(NEED_MORE)))
def test_every_other_algorithm_finds_the_groups_of_users_and_items_that_share_their_numbers(project, algorithm):
    rng = np.random.default_rng(1)
    users = rng.integers(0, 120, 2000)
    project.write("edges.csv", as_csv(zip(users, users // 30 + 4 * rng.integers(0, 15, 2000), strict=True), "u,i\n"))
    types = "--src-type", "user", "--dst-type", "item"
    done = project.command("embed", "edges.csv", "--out", "out", "--algorithm", algorithm, *types)
    assert done.returncode == 0, done.stderr
    model = graphmill.load(project.folder / "out/embeddings")
    found = [(item, int(other)) for item in range(60) for other, _ in model.similar(str(item), "item", k=5)]
    assert len(found) == 300
    assert algorithm == "popular" or np.mean([item % 4 == other % 4 for item, other in found]) > 0.9
