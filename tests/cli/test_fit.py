"""A first result with no config."""

import gc
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import graphmill
from graphmill.errors import InputError
from graphmill.quickstart.catalog import describe_catalog
from ruled_shop import NUM_ITEMS, clicks, open_shop, row_of


def log_frame():
    log = pd.DataFrame(clicks(), columns=["who", "what"])
    return log.assign(when=pd.date_range("2026-01-01", periods=len(log), freq="10min"), email="a@example.com")


def taste_share(model, users, name=lambda user: f"u{user}"):
    return np.mean(
        [int(item[1:]) % 4 == user % 4 for user in users for item, _ in model.get_list(name(user), "for_user")[:5]]
    )


@pytest.mark.slow
def test_fit_needs_no_java_shows_titles_and_leaves_a_config_that_runs_daily_with_one_edit(project, tmp_path):
    open_shop(project, {})
    no_java = os.environ | {"JAVA_HOME": str(tmp_path / "no java")}
    flags = "--user", "user", "--item", "item", "--time", "ts", "--catalog", "catalog.csv", "--out", "out"
    done = project.command("fit", "log.csv", *flags, "--date", "2026-03-04", env=no_java)
    assert done.returncode == 0, done.stderr
    assert "ID sku; title title; slots kind, brand, promoted; bags tags; dense price; text title" in done.stderr
    assert all(each in done.stdout for each in ("For user u", "because of ", "Similar to ", " thing ", "item-kNN"))
    assert taste_share(graphmill.load(tmp_path / "out/lists"), range(50)) > 0.9

    project.write("logs/2026-03-05.csv", (tmp_path / "log.csv").read_bytes())
    config = tmp_path / "out/config.yaml"
    config.write_text(config.read_text().replace("/log.csv", "/logs/{date}.csv"))
    done = project.command("run", config, "--date", "2026-03-05", env=no_java)
    assert done.returncode == 0, done.stderr
    assert graphmill.load(tmp_path / "out/lists").version == "2026-03-05.1"


@pytest.mark.slow
def test_a_frame_with_guests_gives_lists_whose_folder_lasts_as_long_as_they_do():
    log = log_frame()
    log["who"] = log["who"].str[1:].astype(int).where(log.index % 10 > 0)  # which pandas makes floats
    catalog = pa.Table.from_pylist([row_of(item) for item in range(NUM_ITEMS)])
    model = graphmill.fit(log, user="who", item="what", time="when", catalog=catalog)
    gc.collect()
    assert taste_share(model, range(50), name=int) > 0.9
    assert {int(item[1:]) % 4 for item, _ in model.recommend([["i1", "i5"]], 5)[0]} == {1}
    folder = Path(model._stored._folder.url).parents[2]
    assert pd.read_parquet(folder / "input/log.parquet").columns.tolist() == ["who", "what", "when"]
    del model
    gc.collect()
    assert not folder.exists()


@pytest.mark.slow
def test_a_second_try_in_one_folder_may_have_far_less_data(tmp_path):
    log = log_frame()
    sizes = [len(graphmill.fit(rows, user="who", item="what", out=tmp_path).ids("user")) for rows in (log, log[:20])]
    assert sizes == [200, log["who"][:20].nunique()]


def test_embed_takes_a_frame_and_keeps_two_types_apart():
    edges = pd.DataFrame({"user": [1, 2, 1, 3], "item": [2, 1, 1, 3]})
    model = graphmill.embed(edges, algorithm="fastrp", dim=4, src_type="user", dst_type="item")
    assert [model.vectors(kind).shape for kind in ("user", "item")] == [(3, 4), (3, 4)]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ([(1, 2)], "This is a list"),
        (pd.DataFrame({"who": [1, 2], "what": [1, "a"]}), "one type"),
        (pd.DataFrame({"user": [1], "what": [1]}), 'no column is called "who"'),
        (pd.DataFrame({"who": [2.0**60], "what": [1]}), "A float rounds large IDs"),
    ],
)
def test_a_table_that_cannot_be_used_is_explained(data, said):
    with pytest.raises(InputError, match=said):
        graphmill.fit(data, user="who", item="what")


def test_the_catalogues_columns_are_told_apart(tmp_path):
    rows = np.arange(60)
    catalog = {
        "row": rows,
        "maker_id": rows % 50,
        "ProductID": rows[::-1],
        "brand_name": [f"Brand {row % 5}" for row in rows],
        "long text": [f"A fine thing that has number {row} and more" for row in rows],
        "productName": [f"\u5e10\u7bf7{row}" for row in rows],
        "genres": [("a|b", "a", "c")[row % 3] for row in rows],
        "category_id": rows % 20,
        "ean": 4000000000000 + rows,
        "price": np.where(rows % 9, rows + 0.5, np.nan),
        "stock": rows * 3,
        "image": [f"https://example.com/{row}.png" for row in rows],
        "added": [f"2026-01-{1 + row % 9:02}" for row in rows],
        "currency": "EUR",
    }
    pd.DataFrame(catalog).to_csv(path := str(tmp_path / "catalog.csv"), index=False)
    (tmp_path / "log.csv").write_text("user,item\n" + "".join(f"u,{row}\n" for row in rows))
    found = describe_catalog(path, {"path": [str(tmp_path / "log.csv")], "src": "user", "dst": "item"})
    table = {"path": path, "id": "ProductID", "bags": ["genres"]}
    assert found["nodes"]["item"] == table | {"title": "productName"}
    kinds = {"slots": ["brand_name", "category_id"], "text": ["long text", "productName"], "dense": ["price"]}
    assert found["features"]["item"] == table | kinds
    (tmp_path / "log.csv").write_text("user,item\nu,tent\n")
    with pytest.raises(InputError, match=r"No column of the catalogue .* has the log's items, such as 'tent'"):
        describe_catalog(path, {"path": [str(tmp_path / "log.csv")], "src": "user", "dst": "item"})


def test_a_config_that_the_user_has_kept_stays_with_its_input(tmp_path):
    (tmp_path / "config.yaml").write_text("name: mine")
    with pytest.raises(InputError, match="fit would replace it"):
        graphmill.fit(log_frame(), user="who", item="what", out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["config.yaml"]
