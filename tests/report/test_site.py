"""A pipeline's pages with no server. Of its three days, the last was thin: it stopped, and was then accepted."""

import datetime as dt
import html
import re
import shutil
from pathlib import Path

import pytest

from graphmill.cli.run import run_config
from graphmill.config.loader import load_config
from graphmill.config.stand_in import name_in, stand_in_for
from graphmill.errors import InputError
from graphmill.report.site import Site
from graphmill.store.run import home_of
from graphmill.store.run_status import Wait, read_statuses, record_wait
from project import Project
from titled_shop import add_day, open_shop

THIN, REASON = "2026-03-04", "closed at <noon>"
REPORT = f"versions/{THIN}.1/report.html"


def site_of(project):
    return Site(load_config(project.config_file), "/pages/", "/dag", {"running"})


def run(project, date, **options):
    run_config(load_config(project.config_file), date, **options)


def stop(project, date):
    with pytest.raises(InputError):
        run(project, date)


def text_of(page):
    body = (page.decode() if isinstance(page, bytes) else page).partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def is_green(project):
    return "outcome pass" in site_of(project).home_page()


@pytest.fixture(scope="module")
def original(tmp_path_factory, spark):
    shop = open_shop(Project(tmp_path_factory.mktemp("site"), spark), window_days=3)
    for day in (2, 3):
        add_day(shop, day)
        shop.run(date=f"2026-03-0{day}")
    add_day(shop, 4, rows=150)
    stop(shop, THIN)
    shop.home_while_stopped = site_of(shop).home_page()
    run(shop, THIN, accept_volume=REASON)
    return shop


@pytest.fixture
def shop(original, project):
    """A copy, for a test that changes it."""
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    return project.configure(**original.settings)


def test_a_stopped_run_is_shown_with_its_time_reason_and_report(original):
    page = original.home_while_stopped
    assert re.search(rf"The run for {THIN} stopped At [\d :-]+ UTC. Its report .* has 150 rows", text_of(page))
    assert "outcome pass" not in page
    report = stopped_report(original)
    assert f'href="{report}"' in page
    assert "Rows of each day: click" in text_of(site_of(original).stored_page(report))


def stopped_report(shop):
    [file] = shop.home.glob("runs/*/*/report.html")
    return str(file.relative_to(shop.home))


def test_an_accepted_day_that_is_rolled_back_is_not_stopped_again(shop):
    assert is_green(shop)
    site_of(shop).versions.roll_back("2026-03-03.1")
    text = text_of(site_of(shop).home_page())
    assert re.search(rf"{THIN}.1 [\d :-]+ UTC rolled back overridden", text)
    assert "The run for" not in text
    report = text_of(site_of(shop).stored_page(stopped_report(shop)))
    assert f"This date is published as {THIN}.1 , which was rolled back" in report


def test_a_run_with_no_folder_and_a_rerun_of_the_live_date_are_shown_until_they_pass(shop):
    day = shop.folder / f"in/{THIN}.csv"
    away = day.rename(shop.folder / "away")
    stop(shop, THIN)
    assert re.search(f"The run for {THIN} stopped .* has no files at", text_of(site_of(shop).home_page()))
    assert site_of(shop).troubles == [f"The run for {THIN} stopped"]
    assert not is_green(shop)
    away.rename(day)
    run(shop, THIN, accept_volume=REASON)
    assert is_green(shop)


def test_a_later_version_makes_up_for_a_stop_whose_text_goes_with_the_files_of_unfinished_runs(shop):
    stop(shop, "2026-03-01")
    add_day(shop, 5)
    run(shop, "2026-03-05")
    assert is_green(shop)
    assert "Earlier runs that stopped The run for 2026-03-01 stopped" in text_of(site_of(shop).home_page())
    add_day(shop, 6)
    shop.run(date="2026-03-06", retention={"unfinished_days": 1e-9})
    assert not read_statuses(home_of(site_of(shop).config))


@pytest.mark.parametrize(
    ("dag_run", "minutes", "words"),
    [("running", 5, "gives up at 2036-01-01 08:00 UTC"), ("running", -60, "no longer"), ("cancelled", 5, "no longer")],
)
def test_a_run_is_waiting_only_while_it_keeps_looking(shop, dag_run, minutes, words):
    now, deadline = dt.datetime.now(dt.UTC), dt.datetime(2036, 1, 1, 8, tzinfo=dt.UTC)
    wait = Wait(dag_run=dag_run, since=now, next_look=now + dt.timedelta(minutes=minutes), deadline=deadline)
    record_wait(site_of(shop).config, dt.date(2026, 3, 5), ["in/late.csv"], wait)
    assert re.search(f"The run for 2026-03-05 .*{words}.* in/late.csv", text_of(site_of(shop).home_page()))
    assert not is_green(shop)


@pytest.mark.parametrize(
    ("settings", "trouble"),
    [
        ({"alerts": {"stale_hours": 1e-9}}, "The live version is stale"),
        ({"sinks": {"cache": {"url": "${NOT_SET_HERE}"}}}, "Sink cache has failed or is behind"),
    ],
)
def test_the_page_is_not_green_with_a_stale_version_or_a_lagging_sink(shop, settings, trouble):
    assert site_of(shop.configure(**settings)).troubles == [trouble]
    assert not is_green(shop)


def test_the_pages_tell_a_shadow_from_what_is_served_and_name_one_that_failed(shop):
    trial = shop.settings["models"]["main"] | {"shadow": True}
    models = shop.settings["models"] | {"trial": trial, "poor": trial | {"evaluate": {"min_recall": 1}}}
    shop.run(date=THIN, accept_volume=REASON, models=models, evaluate=shop.settings["evaluate"] | {"k": 1})
    assert "Shadow model poor was left out" in text_of(site_of(shop).home_page())
    assert "trial.for_user (a shadow) # Entry" in text_of(site_of(shop).home_page("u4"))


def test_the_charts_have_each_days_own_rows_the_override_and_axis_titles(original):
    for page in (site_of(original).home_page(), site_of(original).stored_page(REPORT).decode()):
        text = text_of(page)
        assert "Day's rows, click 150 \N{MINUS SIGN}90% since 03-03 Rows in the window 3,150" in text
        assert f"click, 2026-03-03: 1,500 click, {THIN}: 150 03-04: the volume gate was overridden" in text
        assert page.count('<circle class="ring"') == 1
        titles = re.findall(r'rotate\(-90\)" text-anchor="middle">(.*)<', page)
        assert all(titles)
        assert len(titles) == page.count('<svg class="chart"') > 3


@pytest.mark.parametrize("accepted", [True, False])
def test_data_docs_agree_with_their_report_and_lead_back_to_it(original, accepted):
    report = REPORT if accepted else stopped_report(original)
    [docs] = re.findall(r'href="[./]*(stages/[^"]*)"', (original.home / report).read_text())
    page = site_of(original).stored_page(docs)
    assert f"validation results for {THIN} Back to the report" in text_of(page)
    assert f'href="/pages/{report}"' in page
    assert (REASON in text_of(page), "badge fail" in page) == (accepted, not accepted)
    own_pages = {file: file.read_text() for file in (original.home / docs).parent.glob(f"validations/*/{THIN}/*/*")}
    assert any("Overridden" in each for each in own_pages.values()) == accepted
    assert any("fa-times text-danger" in each for each in own_pages.values()) != accepted


def test_a_reports_examples_have_titles_and_are_links_only_when_served(original):
    stored, served = (original.home / REPORT).read_text(), site_of(original).stored_page(REPORT).decode()
    for part in (served.partition("Sample neighbours")[2].partition("</div>")[0], served.partition('id="graph"')[2]):
        assert re.search(r'<a href="/pages/\?id=(item-\d+)&amp;type=item">The &lt;b&gt;\1 <code>\1<', part)
    assert "?id=" not in stored


@pytest.mark.parametrize(
    ("asked", "said", "unsaid"),
    [
        (["item-7"], "The item The <b>item-7 item-7 main.similar # Entry", "main.for_user"),
        (["u4"], "The user u4 main.for_user # Entry", "main.similar"),
        (["the <B>item-7 "], "The item The <b>item-7 item-7 main.similar # Entry", "main.for_user"),
        (["M-5 the"], "these words Title Type ID The <b>item-5 item item-5 The <b>item-5", "default"),
        (["<b>"], "There are more", "Entry"),
        (["gone"], "user main.for_user the default list item main.similar nothing", "Entry"),
        (["gone", "item"], "No item has the ID gone main.similar This item gets nothing", "main.for_user"),
        (["gone", "user"], "No user has the ID gone main.for_user: the default list # Entry", "main.similar"),
        ([" "], "No item or user has the ID", "these words"),
    ],
)
def test_a_look_up_speaks_only_of_what_was_asked_for(original, asked, said, unsaid):
    text = text_of(site_of(original).home_page(*asked))
    assert said in text
    assert unsaid not in text


@pytest.mark.parametrize(
    ("config", "name", "workdir"),
    [
        ("name: shop\nworkdir: kept\nwindw_days: 3\n", "shop", "kept"),
        ("name: shop # ours\nworkdir: 'kept'\nmodels:\n  a: {\n b: 1\n", "shop", "kept"),
        ("nmae: shop\nworkdri: kept\n", "shop", "kept"),
        ('{"name": "shop", "alerts": 3}', "shop", "work"),
        ("name: shop\nworkdir kept\n", "shop", None),
        ("name: shop\nworkdir: ${NOT_SET_HERE}\n", "shop", None),
        ("name: ../shop\n", None, None),
    ],
)
def test_the_workdir_of_an_invalid_config_is_the_one_that_it_names_or_none(project, config, name, workdir):
    file = project.write("shop.yaml", config)
    stand_in = stand_in_for(file)
    assert (name_in(file), stand_in and Path(stand_in.workdir).name) == (name, workdir)
