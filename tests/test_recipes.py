"""Every recipe of the docs, on a small shop."""

from collections import Counter, defaultdict

import pytest

import graphmill
from recipes import blocks, whole_config
from ruled_shop import clicks, published, row_of, write_catalog

CATEGORIES = "garden", "kitchen", "toys", "books"


def category(item):
    return CATEGORIES[int(item[1:]) % 4]


@pytest.mark.slow
def test_each_recipe_gives_what_the_page_says(project, monkeypatch):
    write_catalog(project, lambda row: {"category": category(row["sku"])})
    rows = [(f"u{user}", "i0", 1) for user in range(0, 200, 2)] + [(user, item, 1) for user, item in clicks()]
    rows += [("u1", "i9", 2), ("u1", "i9", -2), ("u1", "i13", 1), ("", "i4", 1)]
    lines = (
        f"o{user}{time // 400},{user},{item},{count},{10**9 + 600 * time}\n"
        for time, (user, item, count) in enumerate(rows)
    )
    project.write("orders.csv", "order,customer,sku,quantity,time\n" + "".join(lines))
    project.write("reviews.csv", "customer,sku,stars\nu1,i13,1\nu2,i6,5\n")
    project.settings, project.home = {}, project.folder / "work/shop"
    project.run(**whole_config())
    bought = defaultdict(set)
    for user, item, _ in rows:
        bought[user].add(item)
    for_sale = {f"i{item}" for item in range(1, 80) if row_of(item)["in_stock"] != "no"}

    for user, row in published(project, "main", "home").items():
        assert len(set(row["neighbors"]) & for_sale - bought[user]) == 10
        assert max(Counter(map(category, row["neighbors"])).values()) == 3
    again = {user: set(row["neighbors"]) for user, row in published(project, "main", "again").items()}
    assert all(items <= bought[user] & for_sale for user, items in again.items())
    assert again["u1"] == bought["u1"] & for_sale - {"i9", "i13"} != set()
    for model, name in (("main", "similar"), ("trending", "nearby"), ("baskets", "together")):
        for item in ("i5", "i6", "i7"):
            entries = published(project, model, name)[item]["neighbors"]
            assert set(entries) <= for_sale
            assert list(map(category, entries[:5])) == [category(item)] * 5
    mail = published(project, "main", "mail")
    assert max(Counter(user for row in mail.values() for user in row["neighbors"]).values()) == 3

    monkeypatch.chdir(project.folder)
    names = {"graphmill": graphmill, "cart": ["i5", "i9"], "customer": "u5", "page": ["i0", "i74", "i73"]}
    exec("".join(blocks("python")), names)
    assert [category(item) for item, _ in names["add_ons"]] == ["kitchen"] * 5
    assert [category(item) for item, _ in names["for_them"][:3]] == ["kitchen"] * 3
    assert [item for item, _ in names["ordered"]] == ["i73", "i74"]
    assert [category(item) for item, _ in names["in_the_garden"]] == ["garden"] * 10
