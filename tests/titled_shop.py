"""A small daily shop whose items have titles, for the tests of the pages."""

import numpy as np

HOSTILE = "<img src=x>&id=1 #?"
ITEMS = [HOSTILE, *(f"item-{number}" for number in range(1, 60))]


def open_shop(project, **settings):
    project.write("catalog.csv", "sku,name\n" + "".join(f"{item},The <b>{item}\n" for item in ITEMS))
    columns = {"src": "user", "dst": "item", "time": "time"}
    topk = {
        "for_user": {"from": "user", "to": "item", "k": 5, "explain": True, "fallback": "popular"},
        "similar": {"from": "item", "to": "item", "k": 3},
    }
    return project.configure(
        edges={"click": {"path": "in/{date}.csv", "src_type": "user", "dst_type": "item", **columns}},
        nodes={"item": {"path": "catalog.csv", "id": "sku", "title": "name"}},
        evaluate={"holdout": "click", "fraction": 0.2, "min_cases": 20, "refit": False, "min_matched_auc": 0},
        models={"main": {"algorithm": "item_knn", "topk": topk}},
        export={"shards": 1},
        **settings,
    )


def add_day(project, day, rows=1500):
    """Of March 2026. Each of 200 users keeps to a quarter of the items."""
    random = np.random.default_rng(day)
    users = random.integers(200, size=rows)
    pairs = zip(users, users % 4 * 15 + random.integers(15, size=rows), strict=True)
    lines = (f"u{user},{ITEMS[item]},{1772323200 + 86400 * (day - 1) + at}\n" for at, (user, item) in enumerate(pairs))
    project.write(f"in/2026-03-{day:02d}.csv", "user,item,time\n" + "".join(lines))
