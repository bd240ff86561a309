"""The pages in Chromium, against a running API server. The last of three days was rolled back, and a fourth stopped."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from scripts.local_airflow import api_settings, free_port, is_healthy

import graphmill
from airflow_dag.instance import Airflow
from graphmill.errors import InputError
from graphmill.runtime.processes import kill_tree
from project import Project

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[1] / "store/format_1"
HOSTILE = "<img src=x>&id=1 #?"
_CUT_OFF = """[document.documentElement, ...document.querySelectorAll('.card, .outcome')]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText.slice(0, 60))"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    project, random = Project(tmp_path_factory.mktemp("shop"), spark), np.random.default_rng(0)
    items = [HOSTILE, *(f"item-{number}" for number in range(1, 60))]
    project.write("catalog.csv", "sku,name\n" + "".join(f"{item},The <b>{item}\n" for item in items))
    click = {
        "path": "in/{date}.csv",
        "src": "user",
        "dst": "item",
        "time": "time",
        "src_type": "user",
        "dst_type": "item",
    }
    topk = {"for_user": {"from": "user", "to": "item", "k": 5, "explain": True, "fallback": "popular"}}
    topk["similar"] = {"from": "item", "to": "item", "k": 3}
    project.configure(
        edges={"click": click},
        nodes={"item": {"path": "catalog.csv", "id": "sku", "title": "name"}},
        evaluate={"holdout": "click", "fraction": 0.2, "min_cases": 20, "refit": False, "min_matched_auc": 0},
        models={"main": {"algorithm": "item_knn", "topk": topk}},
        sinks={"cache": {"url": "${NOT_SET_HERE}"}},
    )
    for day in (1, 2, 3):
        users = random.integers(200, size=1500)
        rows = zip(users, users % 4 * 15 + random.integers(15, size=1500), strict=True)
        lines = (f"u{user},{items[item]},{1772300000 + 86400 * day + at}\n" for at, (user, item) in enumerate(rows))
        project.write(f"in/2026-03-0{day}.csv", "user,item,time\n" + "".join(lines))
        project.run(date=f"2026-03-0{day}")
    assert "NOT_SET_HERE" in project.command("rollback", "job.yaml").stderr
    project.write("in/2026-03-04.csv", "user,item,time\nu1,,1772300000\n")
    with pytest.raises(InputError):
        project.run(date="2026-03-04")
    return project


@pytest.fixture(scope="module")
def server(tmp_path_factory, shop):
    airflow, port = Airflow(tmp_path_factory.mktemp("server")), free_port()
    shutil.copytree(RELEASED, shop.folder / "work/old")
    shop.write("old.yaml", "name: old\nedges: {link: {path: gone}}\nmodels: {main: {algorithm: deepwalk}}\n")
    (passwords := airflow.folder / "passwords.json").write_text(json.dumps({"viewer": "secret", "outsider": "secret"}))
    airflow.env |= api_settings(port) | {
        "GRAPHMILL_CONFIGS": str(shop.folder),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "viewer:viewer,outsider:",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords),
    }
    airflow.command("db", "migrate")
    with subprocess.Popen([sys.executable, "-m", "airflow", "api-server"], env=airflow.env) as process:
        try:
            while not is_healthy(port):
                assert process.poll() is None
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            kill_tree(process.pid)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


def logged_in(browser, server, user, path):
    page = browser.new_page(base_url=server, viewport={"width": 320, "height": 700})
    page.set_default_timeout(120_000)
    page.route(lambda url: not url.startswith(server), lambda route: route.abort())  # Data Docs name other hosts
    assert page.goto(path).status == 401
    page.get_by_role("link", name="Log in").click()
    page.locator("input[name=username]").fill(user)
    page.locator("input[name=password]").fill("secret")
    page.locator("button[type=submit]").click()
    page.wait_for_url(server + path)
    return page


@pytest.fixture(scope="module")
def page(browser, server):
    return logged_in(browser, server, "viewer", "/graphmill/job/")


def text_at(page, path, status=200):
    assert page.goto(path).status == status
    return " ".join(page.locator("body").inner_text().split())


def test_the_home_page_says_what_is_live_how_it_goes_and_what_it_does(page):
    text = text_at(page, "/graphmill/job")
    words = ["Version 2026-03-02.1 is live", "after a rollback", "The run for 2026-03-04", "cache nothing failed"]
    words += ["version 2026-03-01.1: on the same", "NDCG@5 of the list for_user by day", "Rows and edges by day"]
    words += ["rolled back", "UTC: to 2026-03-02.1", "List main.for_user has the best 5"]
    assert [each for each in words if each not in text] == []


def test_every_link_leads_to_a_page_that_is_whole_on_a_phone_and_runs_no_script(page, server):
    seen, waiting = set(), [f"{server}/graphmill/"]
    while waiting:
        if (url := waiting.pop()) in seen or ("?id=" in url and sum("?id=" in each for each in seen) > 3):
            continue
        seen.add(url)
        response = page.goto(url)
        assert response.status == (404 if "/old/stages/" in url else 200), url
        assert re.fullmatch("sandbox allow-same-origin( allow-forms)?", response.headers["content-security-policy"])
        assert "/old/versions/" in url or page.evaluate(_CUT_OFF) == [], url
        assert page.locator("img, script").count() == 0
        links = (each.partition("#")[0] for each in page.evaluate("[...document.links].map(link => link.href)"))
        waiting += [each for each in links if each.startswith(f"{server}/graphmill/")]
    assert sum("/job/" in url and url.endswith("report.html") for url in seen) == 4


def test_a_look_up_shows_the_published_list_with_titles_and_reasons(page, shop):
    page.goto("/graphmill/job/")
    page.get_by_label("ID").fill("u4 ")
    page.get_by_role("button", name="Look up").click()
    page.wait_for_url("**/?id=*")
    cells = page.locator("table td:nth-child(2)").all_inner_texts()
    assert cells == [f"The <b>{id}\n{id}" for id, _ in graphmill.load(shop.home).get_list("u4", "for_user")]
    assert page.locator("table td:nth-child(4)").first.inner_text().startswith("The <b>")
    assert "so it gets the default" in text_at(page, "/graphmill/job/?id=nobody")
    assert f"main.similar: for the item The <b>{HOSTILE}" in text_at(page, f"/graphmill/job/?id={quote(HOSTILE)}")
    assert "main.similar: for the node a" in text_at(page, "/graphmill/old/?id=a")


def test_a_report_says_what_is_live_now_and_leads_to_its_validation_results(page):
    text = text_at(page, "/graphmill/job/versions/2026-03-03.1/report.html")
    words = ["This version was rolled back. Live now: 2026-03-02.1", "Older: 2026-03-02.1", "scored again"]
    assert [each for each in [*words, "degree of a node (log scale)"] if each not in text] == []
    page.get_by_role("link", name="Data Docs").click()
    assert page.get_by_text("pass", exact=True).first.is_visible()
    assert "This version is live now" in text_at(page, "/graphmill/old/versions/2026-03-04.1/report.html")


def test_what_is_missing_is_named_and_nothing_else_of_the_workdir_is_served(page):
    assert "No such version" in text_at(page, "/graphmill/job/versions/2026-03-09.1/report.html", 404)
    for path in ("job/versions/2026-03-02.1/stats.json", "job/current.json", "job/..%2F..%2Fjob.yaml", "other/"):
        assert "No such page" in text_at(page, f"/graphmill/{path}", 404)
    assert page.request.post("/graphmill/job/").status == 405


def test_a_user_who_may_not_read_the_dag_sees_nothing_of_it(browser, server):
    page = logged_in(browser, server, "outsider", "/graphmill/")
    assert "no pipeline that you may read" in text_at(page, "/graphmill/")
    for path in ("job", "job/", "job/?id=u4", "job/versions/2026-03-02.1/report.html"):
        assert "You may not read this DAG" in text_at(page, f"/graphmill/{path}", 403)
