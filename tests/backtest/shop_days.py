"""A small shop's days, and a plain NDCG to hold the backtest's figures against."""

import json
import math

import numpy as np
from typer.testing import CliRunner

from graphmill.cli.main import app

CLICK = {"src": "user", "dst": "item", "time": "ts", "src_type": "user", "dst_type": "item"}
FOR_USER = {"from": "user", "to": "item", "k": 5, "fallback": "popular"}


def clicks(day):
    """Each user keeps to one of four shelves. Every day brings five new users, who also take a new item."""
    random = np.random.default_rng(day)
    users = [*random.integers(60, size=300), *range(100 * day, 100 * day + 5)]
    rows = [(f"u{user}", f"i{user % 4 + 4 * random.integers(8)}") for user in users]
    return rows + [(user, f"new{day}") for user, _ in rows[-5:]]


def log_text(*days, rows_of=clicks):
    lines = (
        f"{user},{item},2026-03-{day:02d}T{number // 60 + 9:02d}:{number % 60:02d}:00\n"
        for day in days
        for number, (user, item) in enumerate(rows_of(day))
    )
    return "user,item,ts\n" + "".join(lines)


def daily_shop(project, days, topk=None, **settings):
    for day in days:
        project.write(f"in/2026-03-{day:02d}/clicks.csv", log_text(day))
    models = {"main": {"algorithm": "item_knn", "topk": topk or {"for_user": FOR_USER}}}
    usual = {"edges": {"click": {"path": "in/{date}/", **CLICK}}, "models": models, "window_days": 2}
    return project.configure(**usual | settings)


def invoke(project, command, *arguments):
    page = ["--out", project.folder / "page.html"] if command == "backtest" else []
    line = [command, project.config_file, *arguments, *page]
    return CliRunner().invoke(app, list(map(str, line)), catch_exceptions=False).stdout


def as_json(project, command, *arguments):
    return json.loads(invoke(project, command, *arguments, "--json"))


def ndcgs(lists, rows, k=5, default=()):
    """One for each user of the rows."""
    taken = {}
    for user, item in rows:
        taken.setdefault(user, set()).add(item)
    gains = [1 / math.log2(place + 2) for place in range(k)]
    return [
        sum(gain for gain, item in zip(gains, lists.get(user, default), strict=False) if item in items)
        / sum(gains[: len(items)])
        for user, items in taken.items()
    ]
