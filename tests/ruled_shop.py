"""A small shop with a catalogue for rules to name. A user's taste is their number modulo 4, and so is an item's."""

import numpy as np
import pyarrow.parquet as pq

NUM_USERS, NUM_ITEMS = 200, 80
ENDS = {"src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
FOR_USER = {"from": "user", "to": "item", "k": 6, "exclude": ["click"]}


def row_of(item):
    return {
        "sku": f"i{item}",
        "title": f"{('red', 'green', 'blue', 'black')[item % 4]} thing {item}",
        "price": item + 0.5,
        "in_stock": ("True", "1", "no", "YES", "true")[item % 5],
        "kind": "Fee" if item == 0 else "goods",
        "brand": ("Pinewick", "PINEWICK", "Tarnby", "Embergap", "Loamly", "Fokal", "Morno")[item % 7],
        "tags": ("red|wool", "red", "wool")[item % 3],
        "promoted": "yes" if item >= 72 else "no",
    }


def write_catalog(project, change=lambda row: {}):
    rows = [row | change(row) for row in map(row_of, range(NUM_ITEMS))]
    project.write(
        "catalog.csv", "".join("\t".join(map(str, each)) + "\n" for each in (rows[0], *map(dict.values, rows)))
    )


def clicks():
    random = np.random.default_rng(0)
    users = random.integers(NUM_USERS, size=1600)
    items = users % 4 + 4 * (NUM_ITEMS / 4 * random.random(len(users)) ** 1.5).astype(int)
    return [(f"u{user}", f"i{item}") for user, item in zip(users, items, strict=True)]


def open_shop(project, models, **settings):
    write_catalog(project)
    rows = (f"{user},{item},{10**9 + 600 * time}\n" for time, (user, item) in enumerate(clicks()))
    project.write("log.csv", "user,item,ts\n" + "".join(rows))
    edges = {"click": {"path": "log.csv", "time": "ts", **ENDS}}
    nodes = {"item": {"path": "catalog.csv", "id": "sku", "title": "title", "bags": ["tags"]}}
    return project.configure(**{"edges": edges, "nodes": nodes, "models": models} | settings)


def published(project, model, name):
    return {row["id"]: row for row in pq.read_table(project.live / model / "topk" / name).to_pylist()}
