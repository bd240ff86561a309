"""An operator's mistakes in the workdir, on versions that are written by hand and so need no Spark."""

import datetime as dt
import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphmill.errors import InputError
from graphmill.runner.retention import apply_retention
from graphmill.store.history import LogRecord
from graphmill.store.location import Location
from graphmill.store.log import IncompleteLogError
from graphmill.store.repair import repair_log
from handmade import Home
from s3_server import BUCKET, S3Server

ONE, TWO, THREE, FOUR, FIVE = (f"2026-03-0{day}.1" for day in range(1, 6))
LATER = ("current.json", "history.json", "reservations")


@pytest.fixture(params=["disk", "object store"])
def home(request, project):
    """Records 1 to 4: publish, pin, publish, publish."""
    home = Home(project, "work" if request.param == "disk" else f"memory://{uuid.uuid4().hex}")
    home.publish(1)
    home.versions.pin(ONE, True)
    home.publish(2)
    home.publish(3)
    return home


def record(number):
    return f"log/{number:08d}.json"


def assert_stops(home):
    before = home.files()
    with pytest.raises(InputError, match="graphmill repair"):
        home.start(4)
    with pytest.raises(InputError, match="graphmill repair"):
        home.versions.pin(TWO, True)
    assert home.files() == before


@pytest.mark.parametrize(
    "lost",
    [["log"], [record(1)], [record(2)], [record(4)], [record(3), record(4)], ["log", "current.json", "reservations"]],
    ids=" ".join,
)
def test_lost_records_stop_the_run_and_come_back_from_the_copy(home, lost):
    before = home.versions.history()
    home.delete(*lost)
    assert_stops(home)
    repair_log(home.versions)
    after = home.versions.history()
    assert (after.live, after.published, after.pinned) == (THREE, before.published, {ONE})
    assert home.versions.log.pointer() == THREE
    home.publish(4, retention={"versions": 1})
    assert home.versions.stored() == [ONE, FOUR]


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format_version": 1, "action": "pin", "version": "x", "at": 0}'])
@pytest.mark.parametrize("number", [2, 4])
def test_a_damaged_record_is_a_lost_one(home, number, content):
    (home.folder / record(number)).write(content)
    assert_stops(home)
    assert repair_log(home.versions).faults[0] == f"record {number} is missing or damaged."
    assert home.versions.history().pinned == {ONE}


def test_a_record_that_was_replaced_by_another_is_a_lost_one(home):
    (home.folder / record(2)).write((home.folder / record(1)).read())
    assert_stops(home)
    assert repair_log(home.versions).history.pinned == {ONE}
    home.publish(4, retention={"versions": 1})
    assert home.versions.stored() == [ONE, FOUR]


def test_the_files_of_another_version_do_not_verify(home):
    for path in ("manifest.json", *(file.path for file in home.versions.manifest(TWO).files)):
        (home.versions.folder(THREE) / path).write((home.versions.folder(TWO) / path).read())
    assert f"belongs to version {TWO}" in repair_log(home.versions).damage[THREE]
    assert home.versions.live() == TWO


def test_a_last_pin_is_missed_and_restored(home):
    home.versions.pin(TWO, True)
    home.delete(record(5))
    assert_stops(home)
    assert repair_log(home.versions).history.pinned == {ONE, TWO}


@pytest.mark.parametrize("lost", [[record(5)], [record(5), "history.json"], ["log"], ["log", "history.json"]])
def test_a_lost_rollback_stays_in_force(home, lost):
    home.versions.roll_back(TWO)
    home.delete(*lost)
    assert_stops(home)
    repair_log(home.versions)
    assert (home.versions.live(), home.versions.history().rolled_back) == (TWO, {THREE})
    assert home.start(4).plan.previous == TWO


@pytest.mark.parametrize(
    "lost", [["log"], [record(2)], [record(4)], [record(4), *LATER], ["log", *LATER]], ids=" ".join
)
def test_without_the_copy_every_version_is_pinned(home, lost):
    home.delete("history.json", *lost)
    assert_stops(home)
    assert repair_log(home.versions).pins_lost
    assert home.versions.live() == THREE
    home.publish(4, retention={"versions": 1})
    assert home.versions.stored() == [ONE, TWO, THREE, FOUR]
    home.versions.pin(TWO, False)
    home.publish(5)
    assert home.versions.stored() == [ONE, THREE, FIVE]


def test_a_log_that_is_lost_during_a_run_is_not_built_on(home):
    run = home.start(4, retention={"versions": 1})
    version = home.write_version(run)
    home.delete("log")
    before = home.files()
    for step in (lambda: run.versions.publish(version), lambda: apply_retention(run, version)):
        with pytest.raises(IncompleteLogError):
            step()
    assert {name for name in before.keys() - home.files().keys() if "leases/" not in name} == set()


@pytest.mark.parametrize("lost", [[], ["history.json"], ["current.json"], LATER], ids=" ".join)
@pytest.mark.parametrize("logged", [False, True])
def test_a_publish_that_crashed_is_no_fault(home, lost, logged):
    version = home.write_version(home.start(4))
    if logged:
        (home.folder / record(5)).write(LogRecord(action="publish", version=version, at=dt.datetime.now()).to_bytes())
    home.delete(*lost)
    assert not repair_log(home.versions).changed
    home.publish(5)
    assert home.publish(4) == FOUR
    assert (home.versions.live(), home.versions.damage(FOUR)) == (FIVE, [])


def test_the_version_of_a_run_that_was_given_up_goes_with_its_lease(home):
    home.write_version(home.start(4))
    home.publish(5, retention={"unfinished_days": 1e-9})
    assert home.versions.stored() == [ONE, TWO, THREE, FIVE]
    assert home.versions.audit()[1] == []


def test_concurrent_runs_and_repairs_see_no_fault(project):
    home = Home(project)
    runs = [home.start(day) for day in range(1, 9)]

    def finish(run):
        home.finish(run)
        return repair_log(home.versions).changed

    with ThreadPoolExecutor(8) as pool:
        assert not any(list(pool.map(finish, runs)))
    assert (len(home.versions.history().published), home.versions.log.pointer()) == (8, "2026-03-08.1")


def test_repair_strikes_off_deletes_nothing_and_takes_back_what_is_restored(home):
    stats = home.folder / f"versions/{THREE}/stats.json"
    whole = stats.read()
    stats.write(b"damaged")
    home.delete(f"versions/{TWO}", f"versions/{ONE}/manifest.json")
    before = home.files()
    assert repair_log(home.versions).damage.keys() == {ONE, TWO, THREE}
    assert (home.versions.history().live, before.keys() - home.files().keys()) == (None, set())
    with pytest.raises(InputError, match="struck off"):
        home.versions.roll_back(THREE)
    assert home.publish(2, retention={"versions": 1}) == "2026-03-02.2"
    assert home.versions.stored() == [ONE, "2026-03-02.2", THREE]
    stats.write(whole)
    repair_log(home.versions)
    assert home.versions.log.pointer() == THREE


def test_a_damaged_live_version_gives_way_to_the_one_before(home):
    home.delete(f"versions/{THREE}/stats.json")
    repair_log(home.versions)
    assert home.versions.log.pointer() == TWO


@pytest.mark.parametrize("writes", range(3))
def test_a_repair_can_be_interrupted_and_repeated(home, monkeypatch, writes):
    home.delete("log", "history.json", "current.json")
    allowed = iter(range(writes))

    def counted(original):
        def write(*arguments):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            return original(*arguments)

        return write

    with monkeypatch.context() as patch:
        for name in ("write", "create"):
            patch.setattr(Location, name, counted(getattr(Location, name)))
        with pytest.raises(KeyboardInterrupt):
            repair_log(home.versions)
    repair_log(home.versions)
    assert (home.versions.log.pointer(), home.versions.history().pinned) == (THREE, {ONE, TWO, THREE})
    before = home.files()
    assert not repair_log(home.versions).changed
    assert home.files() == before


def test_only_a_repair_needs_the_second_format(home):
    home.delete(record(2))
    repair_log(home.versions)
    home.publish(4)
    formats = [json.loads(file.read())["format_version"] for file in (home.folder / "log").children()]
    assert formats == [1, 1, 1, 2, 1]


def test_a_log_with_a_copy_of_its_repair_in_the_gap_opens(home):
    home.delete(record(2))
    repaired = repair_log(home.versions).history
    log = home.versions.log
    log.file(2).write(log.file(repaired.length + 1).read())
    history = home.versions.checked_history()
    assert (history.live, history.published, history.length) == (THREE, repaired.published, repaired.length + 1)
    assert home.publish(4) == FOUR


def test_stray_files_are_no_records_and_no_versions(home):
    (home.folder / "log/00000002.json.bak").write(b"")
    (home.folder / f"versions/{TWO} copy/manifest.json").write((home.folder / f"versions/{TWO}/manifest.json").read())
    assert home.publish(4) == FOUR


@pytest.mark.parametrize("lost", ["reservations", f"reservations/{THREE}.json"])
def test_a_name_is_not_given_twice_when_its_reservation_is_lost(home, lost):
    second = home.publish(3, seed=1)
    home.delete(lost)
    assert home.start(3).published_version() == second
    assert home.publish(3, seed=2) == "2026-03-03.3"
    assert home.versions.damage(THREE) == home.versions.damage(second) == []


@pytest.mark.slow
def test_repair_on_s3(project, tmp_path_factory):
    home, server, remote = Home(project), S3Server(tmp_path_factory.mktemp("s3")), f"{BUCKET}/work/job"
    for day in (1, 2, 3):
        home.publish(day)
    home.delete(record(2), "history.json", f"versions/{THREE}/stats.json")
    project.configure(workdir=f"s3://{BUCKET}/work")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "FSSPEC_"))}
    try:
        server.start()
        for name, data in home.files().items():
            server.files.pipe_file(name.replace(home.folder.url, remote), data)
        before, environment = server.files.find(f"{remote}/versions"), inherited | server.environment
        done = [project.command(name, "job.yaml", env=environment) for name in ("run", "repair", "verify")]
        assert [each.returncode for each in done] == [2, 0, 0], [each.stderr for each in done]
        assert "graphmill repair" in done[0].stderr
        assert json.loads(server.files.cat_file(f"{remote}/current.json"))["version"] == TWO
        assert server.files.find(f"{remote}/versions") == before
    finally:
        server.kill()
