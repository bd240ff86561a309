"""`graphmill score` beside a shop's own lists, in each form that those may have."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from backtest.shop_days import FOR_USER, as_json, clicks, daily_shop, invoke, log_text, ndcgs
from graphmill.errors import InputError
from project import Project


def numbered(day):
    """With integer IDs, which a rank or a score could be taken for."""
    return [(user[1:], item.replace("new", "9").lstrip("i")) for user, item in clicks(day)]


MINE = {str(user): [str(user % 4 + 4 * ((user + place) % 8)) for place in range(5)] for user in range(60)}
ROWS = [(user, item, place) for user, items in MINE.items() for place, item in enumerate(items, 1)]
LATER = numbered(3)


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    topk = {
        "mail": {"from": "item", "to": "user", "k": 5},
        "for_user": FOR_USER,
        "fresh": {**FOR_USER, "exclude": ["click"]},
    }
    project = daily_shop(Project(tmp_path_factory.mktemp("shop"), spark), [], topk, id_type="int")
    for day in (1, 2, 3):
        project.write(f"in/2026-03-0{day}/clicks.csv", log_text(day, rows_of=numbered))
    project.run(date="2026-03-01")
    project.run(date="2026-03-02")
    return project


def against(shop, path, *options):
    return as_json(shop, "score", shop.folder / "in/2026-03-03", "--against", path, *options)


def lines(header, form, rows=ROWS):
    return header + "".join(form.format(user=user, item=item, rank=at, score=1 / at) + "\n" for user, item, at in rows)


FORMS = {
    "plain": lines("", "{user},{item}"),
    "padded": lines("", "0{user}\t0{item}"),
    "repeats": lines("user,item\n", "{user},{item}\n{user},{item}"),
    "rank between": lines("", "{user},{rank},{item}"),
    "rank last": lines("", "{user},{item},{rank}", ROWS[::-1]),
    "score between": lines("", "{user},{score},{item}"),
    "named rank": lines("rank,sku,customer_id\n", "{rank},{item},{user}", ROWS[::-1]),
    "named score": lines("user,score,item\n", "{user},{score},{item}", ROWS[::-1]),
    "json": "".join(json.dumps({"id": int(user), "neighbors": items}) + "\n" for user, items in MINE.items()),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_figure(shop, form):
    found = against(shop, shop.write("mine.txt", FORMS[form]), "--list", "main.for_user")["lists"]["main.for_user"]
    assert found["all"]["against"]["ndcg"] == pytest.approx(np.mean(ndcgs(MINE, LATER)), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines("", "u{user},{item}"), 'none of the owners .* It has "u0"'),
        (lines("", "{user},sku{item}"), "none of the entries"),
        (lines("dt,user,item\n", "2026-03-0{rank},{user},{item}"), "lists of several dates"),
        ("".join(f"{user},{','.join(items)}\n" for user, items in MINE.items()), "a column for each entry"),
        ("user,item\n", "holds no lists"),
        ("1\n2\n", "no two columns"),
    ],
)
def test_lists_that_would_be_misread_are_refused(shop, text, message):
    with pytest.raises(InputError, match=message):
        against(shop, shop.write("mine.txt", text))


def test_all_lists_are_cut_to_the_shorter_and_lose_the_excluded_truth_alike(shop):
    table = pa.table({"id": list(MINE), "neighbors": [items[:3] for items in MINE.values()]})
    pq.write_table(table, shop.folder / "mine.parquet")
    found = against(shop, shop.folder / "mine.parquet")
    seen = {*numbered(1), *numbered(2)}
    fresh = [row for row in LATER if row not in seen]
    own = {
        str(row["id"]): list(map(str, row["neighbors"]))
        for row in pq.read_table(shop.live / "main/topk/fresh").to_pylist()
    }
    default = list(map(str, pq.read_table(shop.live / "main/defaults/fresh.parquet")["neighbors"][0].as_py()))
    whole, notes = found["lists"]["main.fresh"]["all"], " ".join(found["details"]["main.fresh"]["notes"])
    assert whole["against"]["ndcg"] == pytest.approx(np.mean(ndcgs(MINE, fresh, k=3)), abs=1e-4)
    assert whole["model"]["ndcg"] == pytest.approx(np.mean(ndcgs(own, fresh, 3, default)), abs=1e-4)
    assert "all lists are cut from 5 to 3" in notes
    assert "items that exclude forbids" in notes
    assert "against" not in found["lists"]["main.mail"]["all"]
    assert "--list main.mail" in found["details"]["main.mail"]["notes"][-1]


@pytest.mark.parametrize("inside", ["", "/main/topk/for_user"])
def test_a_version_ties_with_itself_and_brings_its_default_list(shop, inside):
    found = against(shop, f"{shop.home}/versions/{{date}}.1{inside}", "--version", "2026-03-01.1")
    segments = found["lists"]["main.for_user"]
    assert found["main.for_user"]["version"] == "2026-03-01.1"
    assert segments["new_users"]["against"]["ndcg"] == segments["new_users"]["model"]["ndcg"] > 0
    assert segments["all"]["against"]["lead"] == 0
    assert found["details"]["main.for_user"]["verdicts"]["against"]["outcome"] == "cannot tell"


def test_lists_that_know_the_answers_win(shop):
    path = shop.write("mine.txt", "".join(f"{user},{item}\n" for user, item in LATER))
    assert "main.for_user is worse than your lists" in invoke(
        shop, "score", shop.folder / "in/2026-03-03", "--against", path
    )


def test_plain_json_has_only_lists_and_their_segments_share_out_the_users(shop):
    found = as_json(shop, "score", shop.folder / "in/2026-03-03")
    assert list(found) == ["main.mail", "main.for_user", "main.fresh"]
    own = found["main.for_user"]
    counts = [own[f"{kind}_users"]["users"] for kind in ("new", "light", "heavy")]
    assert (min(counts), sum(counts), own["unknown_users"]) == (5, own["users"], 5)
    assert own["new_users"]["item_knn"]["ndcg"] == own["new_users"]["popularity"]["ndcg"] > 0
