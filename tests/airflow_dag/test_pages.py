"""The pages in Chromium, against a running API server.

The last of three days was rolled back, a fourth stopped, and a run was triggered for a day that does not exist.
"""

import datetime as dt
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from benchmarks import servers
from playwright.sync_api import sync_playwright
from scripts.local_airflow import api_settings, free_port, is_healthy

import graphmill
from airflow_dag.instance import Airflow
from graphmill.cli.run import run_config
from graphmill.config.loader import load_config
from graphmill.errors import InputError
from graphmill.runtime.processes import kill_tree
from graphmill.store.run import home_of
from graphmill.store.run_status import Wait, clear_status, record_wait
from project import Project
from titled_shop import HOSTILE, add_day, open_shop

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[1] / "store/format_1"
_CUT_OFF = """[document.documentElement, ...document.querySelectorAll('.card, .outcome')]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText.slice(0, 60))"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    project = Project(tmp_path_factory.mktemp("shop"), spark)
    with servers.redis(project.folder / "redis.log") as cache:
        open_shop(project, sinks={"cache": {"url": "${CACHE_URL}"}, "spare": {"url": "${NOT_SET_HERE}"}})
        for day in (1, 2, 3):
            add_day(project, day)
            project.run(date=f"2026-03-0{day}")
        rollback = project.command("rollback", "job.yaml", env=os.environ | {"CACHE_URL": f"redis://{cache}"})
        assert "NOT_SET_HERE" in rollback.stderr
    project.write("in/2026-03-04.csv", "user,item,time\nu1,,1772300000\n")
    with pytest.raises(InputError):
        run_config(load_config(project.config_file), "2026-03-04")
    return project


@pytest.fixture(scope="module")
def instance(tmp_path_factory, shop):
    airflow = Airflow(tmp_path_factory.mktemp("server"))
    shutil.copytree(RELEASED, shop.folder / "work/old")
    shop.write("old.yaml", "name: old\nedges: {link: {path: gone}}\nmodels: {main: {algorithm: deepwalk}}\n")
    airflow.env["GRAPHMILL_CONFIGS"] = str(shop.folder)
    airflow.command("db", "migrate")
    with pytest.MonkeyPatch.context() as patched:  # the run is made as `make demo` makes one
        patched.syspath_prepend(Path(__file__).parents[2] / "scripts")
        demo = importlib.import_module("demo")
        patched.setattr(demo, "HOME", airflow.folder / "home")
        patched.setattr(demo, "environment", lambda: airflow.env)
        patched.setattr(demo, "log_file", lambda name: airflow.folder / name)
        with pytest.raises(SystemExit, match="no such day"):
            demo.run_dag("job", "2026-02-30")
    return airflow


@pytest.fixture(scope="module")
def server(instance):
    port, passwords = free_port(), instance.folder / "passwords.json"
    passwords.write_text(json.dumps({"viewer": "secret", "outsider": "secret"}))
    users = {
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "viewer:viewer,outsider:",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords),
    }
    env = instance.env | api_settings(port) | users
    with subprocess.Popen([sys.executable, "-m", "airflow", "api-server"], env=env) as process:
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


@pytest.fixture
def desk(page):
    """The page on a screen that is wide enough for Airflow's own."""
    phone = page.viewport_size
    page.set_viewport_size({"width": 1280, "height": 800})
    yield page
    page.set_viewport_size(phone)


@pytest.fixture
def typo(shop):
    """The config is not even YAML, and another file has no name."""
    good = shop.config_file.read_text()
    shop.config_file.write_text(f"{good}window_days: [secret-plan\n")
    nameless = shop.write("nameless.yaml", "- secret-plan\n")
    yield
    shop.config_file.write_text(good)
    nameless.unlink()


def text_at(page, path, status=200):
    assert page.goto(path).status == status
    return " ".join(page.locator("body").inner_text().split())


def test_the_side_bar_leads_to_a_pipeline_its_look_up_and_its_report(desk):
    desk.goto("/")
    desk.get_by_role("link", name="graphmill", exact=True).first.click()
    frame = desk.frame_locator("iframe[title=graphmill]")
    frame.get_by_text("The run for 2026-03-04 stopped").wait_for()
    frame.get_by_role("link", name="job", exact=True).click()
    frame.get_by_label("An ID").fill("the <b>ITEM-7")
    assert frame.get_by_role("link", name="The DAG").count() == 0  # which would open Airflow within Airflow
    frame.get_by_role("button", name="Look up").click()
    frame.get_by_role("heading", name="The item The <b>item-7").wait_for()
    frame.get_by_role("link", name="Home of job").click()
    frame.locator("#live").get_by_role("link", name="Its report").click()
    frame.locator("#graph").get_by_role("link", name="The <b>").first.click()
    frame.get_by_role("heading", name="main.similar").wait_for()
    desk.wait_for_url("**/plugin/graphmill/graphmill/job/?id=*")
    assert "Version 2026-03-02.1 is live" in text_at(desk, "/graphmill")


def test_the_log_of_a_task_that_the_demo_ran_opens(desk, instance):
    [(run_id,)] = instance.query("SELECT run_id FROM dag_run WHERE dag_id = 'job'")
    desk.goto(f"/dags/job/runs/{quote(run_id)}/tasks/wait_for_input")
    desk.get_by_text("there is no such day").last.wait_for()
    log = desk.request.get(f"/api/v2/dags/job/dagRuns/{quote(run_id)}/taskInstances/wait_for_input/logs/1").json()
    errors = [line["event"] for line in log["content"] if line.get("level") == "error"]
    assert "there is no such day" in errors[0]  # before the traceback


def test_a_run_is_waiting_until_airflow_has_it_as_failed(page, shop, instance):
    [(run_id,)] = instance.query("SELECT run_id FROM dag_run WHERE dag_id = 'job'")
    config, date, soon = load_config(shop.config_file), dt.date(2026, 3, 5), dt.datetime.now(dt.UTC) + dt.timedelta(1)
    record_wait(config, date, ["late.csv"], Wait(dag_run=run_id, since=soon, next_look=soon, deadline=soon))
    for state, words in (("running", "is waiting"), ("failed", "is no longer looking")):
        instance.query("UPDATE dag_run SET state = ?", state)
        assert f"The run for {date} {words}" in text_at(page, "/graphmill/job/")
    clear_status(home_of(config), date)


def test_the_home_page_says_what_is_live_how_it_goes_and_what_it_does(page):
    text = text_at(page, "/graphmill/job")
    words = ["Version 2026-03-02.1 is live", "after a rollback", "The run for 2026-03-04 stopped"]
    words += ["The run for 2026-02-30 stopped", "no such day", "cache 2026-03-02.1 live", "spare nothing failed"]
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
    page.get_by_label("An ID").fill("u4 ")
    page.get_by_role("button", name="Look up").click()
    page.wait_for_url("**/?id=*")
    cells = page.locator("table td:nth-child(2)").all_inner_texts()
    assert cells == [f"The <b>{id}\n{id}" for id, _ in graphmill.load(shop.home).get_list("u4", "for_user")]
    assert page.locator("table td:nth-child(4)").first.inner_text().startswith("The <b>")
    assert f"The item The <b>{HOSTILE}" in text_at(page, f"/graphmill/job/?id={quote(HOSTILE)}")
    assert "The node a main.similar # Entry" in text_at(page, "/graphmill/old/?id=a")


def test_a_report_says_what_is_live_now_and_leads_to_its_validation_results(page):
    text = text_at(page, "/graphmill/job/versions/2026-03-03.1/report.html")
    words = ["This version was rolled back. Live now: 2026-03-02.1", "Older: 2026-03-02.1", "List for_user"]
    assert [each for each in [*words, "degree of a node (log scale)"] if each not in text] == []
    page.get_by_role("link", name="Data Docs").click()
    assert page.get_by_text("pass", exact=True).first.is_visible()
    assert "This version is live now" in text_at(page, "/graphmill/old/versions/2026-03-04.1/report.html")


def test_what_is_missing_is_named_and_nothing_else_of_the_workdir_is_served(page):
    assert "No such version" in text_at(page, "/graphmill/job/versions/2026-03-09.1/report.html", 404)
    for path in ("job/versions/2026-03-02.1/stats.json", "job/current.json", "job/..%2F..%2Fjob.yaml", "other/"):
        assert "No such page" in text_at(page, f"/graphmill/{path}", 404)
    assert page.request.post("/graphmill/job/").status == 405


@pytest.mark.usefixtures("typo")
def test_a_typo_in_the_config_is_shown_and_what_is_stored_still_opens(page):
    text = text_at(page, "/graphmill/")
    assert "job Version 2026-03-02.1 is live. The config is not valid." in text
    assert "broken_nameless_yaml The config is not valid." in text
    text = text_at(page, "/graphmill/job/")
    words = ["job.yaml line", "not valid YAML", "Version 2026-03-02.1 is live", "cache 2026-03-02.1 live", "NDCG@5"]
    assert [each for each in words if each not in text] == []
    assert "This version is live now" in text_at(page, "/graphmill/job/versions/2026-03-02.1/report.html")
    assert "The user u4 main.for_user" in text_at(page, "/graphmill/job/?id=u4")
    assert "a config is a mapping" in text_at(page, "/graphmill/broken_nameless_yaml/", 503)


def test_a_user_who_may_not_read_the_dag_sees_nothing_of_it_even_while_it_is_broken(browser, server, request):
    page = logged_in(browser, server, "outsider", "/graphmill/")
    paths = ["job", "job/", "job/?id=u4", "job/versions/2026-03-02.1/report.html", "broken_nameless_yaml/", "other/"]

    def seen():
        return text_at(page, "/graphmill"), {text_at(page, f"/graphmill/{path}", 403) for path in paths}

    index, [refusal] = before = seen()
    assert "no pipeline that you may read" in index
    assert "You may not read this DAG" in refusal
    request.getfixturevalue("typo")
    assert seen() == before
