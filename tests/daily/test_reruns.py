"""Which version a date gets when it is run again, and what later runs make of a lost one."""

import json
import shutil

import pytest

import graphmill
from graphmill.errors import InputError
from graphmill.evaluate.holdout import previous_version
from graphmill.runner.reporting import render_report
from graphmill.runner.runner import Runner
from graphmill.runner.stages import Step
from handmade import Home
from project import TINY

WARM = {"main": {**TINY, "warm_start": True}}


@pytest.fixture
def home(project):
    return Home(project)


def test_each_return_to_an_earlier_config_goes_live(home):
    for number, seed in [(1, 0), (2, 1), (3, 0), (3, 0), (4, 1), (5, 0), (5, 0)]:
        assert home.publish(1, seed=seed, retention={"versions": 3}) == home.versions.live() == f"2026-03-01.{number}"


def test_a_config_that_failed_after_reserving_its_name_goes_live_later(home):
    home.write_version(home.start(1, seed=0))
    home.publish(1, seed=1)
    assert home.publish(1, seed=0) == home.versions.live() == "2026-03-01.3"


def test_a_frozen_plan_does_not_replace_a_later_version(home):
    first = home.start(1, seed=0)
    home.finish(first)
    home.publish(1, seed=1)
    assert (home.finish(first), home.versions.live()) == ("2026-03-01.1", "2026-03-01.2")


@pytest.mark.parametrize("lost", ["", "/manifest.json", "/stats.json"])
def test_a_damaged_version_is_made_again(home, caplog, lost):
    home.delete(f"versions/{home.publish(1)}{lost}")
    assert home.publish(1) == home.publish(1) == home.versions.live() == "2026-03-01.2"
    assert "version 2026-03-01.1 is damaged" in caplog.text


def test_what_was_rolled_back_stays_so(home):
    good, bad = home.publish(1, seed=0), home.publish(1, seed=1)
    home.versions.roll_back(good)
    assert [home.publish(1, seed=seed) for seed in (1, 0)] == [bad, good]
    assert home.versions.live() == good


def test_a_backfill_never_goes_live(home):
    live = home.publish(2)
    assert [home.publish(1, seed=seed)[-2:] for seed in (0, 0, 1, 0)] == [".1", ".1", ".2", ".3"]
    assert home.versions.live() == live


@pytest.mark.parametrize("lost", ["", "/manifest.json", "/main/state"])
def test_a_lost_parent_is_a_warning_and_the_one_before_takes_its_place(home, caplog, lost):
    first, second = home.publish(1, models=WARM), home.publish(2)
    home.delete(f"versions/{second}{lost}")
    assert home.start(3).plan.parent == first
    assert f"version {second} is left out" in caplog.text


def test_a_lost_version_does_not_count_among_those_kept_and_expires_in_its_turn(home):
    first, second = home.publish(1, retention={"versions": 2}), home.publish(2)
    home.delete(f"versions/{second}")
    third = home.publish(3)
    assert home.versions.stored() == [first, third]
    fourth = home.publish(4)
    assert list(home.versions.history().published) == home.versions.stored() == [third, fourth]


def test_a_parent_that_is_lost_after_planning(home, caplog):
    first = home.publish(1, models=WARM)
    run = home.start(2)
    assert previous_version(run, "main").version == first
    home.delete(f"versions/{first}")
    assert previous_version(run, "main") is None
    assert f"version {first} is left out" in caplog.text
    assert "leave gaps in the charts: 2026-03-01." in render_report(run, error="stopped")
    with pytest.raises(InputError, match="Start the run again"):
        Runner(run).execute(Step("inherit", "main"))


@pytest.mark.slow
def test_whole_runs_get_over_damage_a_lost_version_and_a_lost_log(project):
    project.write("edges.csv", "".join(f"{row % 40},{row * 7 % 53}\n" for row in range(400)))
    project.run(date="2026-03-01", evaluate={"holdout": "link"}, export={"shards": 1})
    vectors = graphmill.load(project.home).vectors()
    next(project.live.glob("main/embeddings/node/*")).write_bytes(b"damaged")
    project.run(date="2026-03-01")
    assert (project.live.name, project.worked) == ("2026-03-01.2", ["export 0", "publish"])
    assert (graphmill.load(project.home).vectors() == vectors).all()

    run = project.start("2026-03-02")
    shutil.rmtree(project.live)
    with Runner(run) as runner:
        for step in (Step("evaluate", "main"), Step("export", shard=0), Step("publish")):
            runner.execute(step)
    links = json.loads((project.live / "main/metrics.json").read_text())["evaluation"]["metrics"]["links"]
    assert (project.live.name, "model" in links, "previous" in links) == ("2026-03-02.1", True, False)
    assert "missing or damaged" in (project.live / "report.html").read_text()

    shutil.rmtree(project.home / "log")
    assert graphmill.load(project.home).version == "2026-03-02.1"
