import datetime as dt
import logging
import subprocess
import sys

import apprise
import pytest
from benchmarks.serving import publish_lists

from graphmill.config.loader import load_config
from graphmill.runner.alert_text import fit_alert
from graphmill.runner.alerts import Alerter
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.versions import Versions
from webhook import webhook

DAY = dt.date(2026, 3, 6)


@pytest.fixture
def hook(monkeypatch):
    with webhook() as server:
        monkeypatch.setenv("HOOK_URL", server.url)
        yield server


def alerter(project, **settings):
    return Alerter(load_config(project.configure(alerts={"to": "${HOOK_URL}", **settings}).config_file))


@pytest.mark.slow
def test_a_good_run_is_silent_and_the_others_say_why_what_is_live_and_where_the_report_is(project, hook):
    project.write("edges.csv", "".join(f"{a},{b}\n" for a in range(12) for b in range(a)))
    project.configure(models={"main": {"algorithm": "fastrp"}}, max_id=20, alerts={"to": ["${HOOK_URL}"]})
    assert project.command("run", "job.yaml", "--date=2026-03-04").returncode == 0
    assert hook.messages == []
    project.configure(evaluate={"holdout": "link"})
    assert project.command("run", "job.yaml", "--date=2026-03-05").returncode == 0
    project.write("edges.csv", "1,2\n2,987654\n")
    assert project.command("run", "job.yaml", "--date=2026-03-06").returncode == 2

    unsure, stopped = hook.messages
    assert "2026-03-05.1 was published on an inconclusive gate" in unsure
    assert unsure.endswith(f"Report: {project.live}/report.html")
    assert all(words in stopped for words in ("the run for 2026-03-06 stopped", "987654", "Live: version 2026-03-05.1"))
    assert stopped.endswith(f"Report: {next(project.home.glob('runs/2026-03-06/*/report.html'))}")
    assert not any(b"canary" in path.read_bytes() for path in project.home.rglob("*") if path.is_file())


def test_a_stale_version_and_a_late_day_are_each_said_once(project, hook):
    publish_lists(project.home, "2026-03-01", 1)
    for settings in ({}, {"stale_hours": None}):
        alerter(project, **settings).if_stale()
        alerter(project, **settings).late(DAY, ["in/2026-03-06"], 0.9)
    assert hook.messages == []
    for _ in range(2):
        alerter(project, stale_hours=1e-9).if_stale()
        alerter(project).late(DAY, ["in/2026-03-06"], 1.1)
    stale, late = hook.messages
    assert "the live version is stale" in stale
    assert all(words in late for words in ("is late", "in/2026-03-06", "Live: version 2026-03-01.1"))


def test_a_cleaned_copy_is_as_stale_as_its_original(project, hook, monkeypatch):
    first, copy = (publish_lists(project.home, date, 1) for date in ("2026-03-01", "2026-03-02"))
    history = Versions(Location(str(project.home))).history()
    history.published[first] -= dt.timedelta(hours=50)
    monkeypatch.setattr(Versions, "history", lambda _: history)
    alerter(project).if_stale()
    assert hook.messages == []
    manifest = VersionManifest.read(file := Location(str(project.home / f"versions/{copy}/manifest.json")))
    file.write(manifest.model_copy(update={"copy_of": first}).to_bytes())
    alerter(project).if_stale()
    [stale] = hook.messages
    assert f"Live: version {copy}, published 50.0 hours ago" in stale


def test_an_alert_that_fails_raises_nothing_shows_no_secret_and_is_tried_again(project, hook, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("graphmill"), "propagate", True)
    hook.status, urls = 500, ["nonsense://canary", "${NOT_SET}", "${HOOK_URL}"]
    alerter(project, to=urls).late(DAY, [], 2)
    assert caplog.text.count("was not sent") == 3
    assert "canary" not in caplog.text
    hook.status = 200
    alerter(project, to=urls).late(DAY, [], 2)
    assert len(hook.messages) == 1


@pytest.mark.parametrize(
    ("url", "limit"),
    [
        ("pagerduty://key@token", 1024),  # the title is part of the body
        ("pover://user@token", 1024),  # the title has a limit of its own
        ("tgram://123456789:token/1", 4096),  # as HTML
        (f"discord://{'1' * 24}/{'t' * 64}", 2000),
        (f"twilio://AC{'a' * 32}:{'b' * 32}@15551230000/15551230001", 160),
    ],
)
def test_a_long_alert_fits_its_service_and_keeps_the_link(project, monkeypatch, url, limit):
    sent = []
    monkeypatch.setenv("HOOK_URL", url)
    service = type(apprise.Apprise.instantiate(url))
    monkeypatch.setattr(service, "send", lambda _, body, title="", **more: sent.append((title, body)) or True)
    publish_lists(project.home, "2026-03-01", 1)
    config = load_config(project.configure(alerts={"to": "${HOOK_URL}", "late_hours": 1}).config_file)
    link = "https://airflow.example/report.html"
    Alerter(config, lambda _: link)._send("the run stopped", f"Start {'<&> ' * 900}End", "runs/1", None)
    [(title, body)] = sent
    assert 0.5 * limit < len(body) <= limit
    assert body.endswith(link)
    assert [
        word for word in ("stopped", "2026-03-01.1", *["Start", "End"] * (limit > 160)) if word not in title + body
    ] == []


def test_a_short_alert_is_whole_and_a_link_that_cannot_fit_is_left_out():
    service = apprise.Apprise.instantiate("pagerduty://key@token")
    assert fit_alert(service, "title", "a\nb", "live", "link") == ("title", "a\nb\nlive\nlink")
    assert fit_alert(service, "title", "cause", "live", "x" * 2000) == ("title", "cause\nlive")


def test_an_alert_goes_out_though_the_workdir_is_the_trouble(project, hook):
    project.write("work", "a file, and no folder")
    alerter(project).stopped(DAY, OSError("the disk is gone"), None, "once")
    assert "the disk is gone" in hook.messages[0]


@pytest.mark.slow
def test_a_broken_config_and_a_terminated_run_are_both_told(project, hook):
    project.configure(alerts={"to": "${HOOK_URL}"}, window_day=3)
    assert project.command("run", "job.yaml").returncode == 2
    del project.settings["window_day"]
    project.configure().write("edges.csv", "1,2\n")
    command = [sys.executable, "-m", "graphmill", "run", project.config_file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline() == "validate: started\n"
        process.terminate()
        assert process.stderr.read().splitlines()[-1].startswith("error: interrupted")
    broken, terminated = hook.messages
    assert "window_days" in broken
    assert "SIGTERM" in terminated
