"""A request to delete an ID holds through every way in which a version becomes live."""

import datetime as dt
import gzip
import shutil

import pytest

import graphmill
from graphmill.backtest.score import score_version
from graphmill.cli.deletions import forget, undelete
from graphmill.cli.repair import repair
from graphmill.cli.run import run_config
from graphmill.cli.versions import rollback
from graphmill.config.loader import load_config
from graphmill.errors import InputError
from graphmill.ingest.deletions import read_requests
from graphmill.ingest.partitions import find_input
from graphmill.runner.runner import Runner
from graphmill.runner.stages import steps_of
from project import Project

GONE = "gone@example.org"
USERS = [GONE, *map(str, range(12001, 12030))]


class Shop(Project):
    """Every user is in every day's log. The runs are too small to start Java."""

    def day(self, day, *requests, until="publish"):
        self.deliver(day, *requests)
        run = self.start(f"2026-03-0{day}")
        self.finish(run, until)
        return run

    def deliver(self, day, *requests):
        self.write(f"logs/2026-03-0{day}.csv", "".join(f"{user},i{n}\n" for user in self.everyone for n in range(3)))
        self.write(f"forget/2026-03-0{day}.txt", "".join(f"{each}\n" for each in requests))

    def finish(self, run, until="publish"):
        with Runner(run) as runner:
            for step in steps_of(run, until):
                runner.execute(step)

    @property
    def missing(self):
        return set(self.everyone) - set(map(str, graphmill.load(self.home).ids("user")))


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path, None).configure(
        edges={"click": {"path": "logs/{date}.csv", "header": False, "src_type": "user", "dst_type": "item"}},
        delete={"user": {"path": "forget/{date}.txt"}},
        export={"shards": 1},
        models={"main": {"algorithm": "popular", "topk": {"all": {"from": "user", "to": "item"}}}},
    )
    shop.everyone = USERS
    return shop


def test_a_request_holds_once_its_file_is_gone_and_until_it_is_withdrawn(shop, caplog):
    caplog.set_level("INFO", "graphmill")
    shop.write("forget/2026-03-02.txt", GONE)
    shop.day(1)
    assert shop.missing == set()  # a later day's request is not due yet
    shop.day(3, "nobody")  # no run took place on the day of the request
    assert shop.missing == {GONE}
    assert "found 1 of 2 deleted IDs" in caplog.text
    assert GONE not in (shop.live / "report.html").read_text()
    with pytest.raises(InputError, match=r"2026-03-02\.txt still lists"):
        undelete(shop.config_file, [GONE])
    shutil.rmtree(shop.folder / "forget")
    del shop.settings["delete"]
    shop.day(4)
    assert shop.missing == {GONE}
    with pytest.raises(InputError, match='"12001" is not deleted'):
        undelete(shop.config_file, [GONE, "12001"])
    undelete(shop.config_file, [GONE])
    shop.day(5)
    assert shop.missing == set()


def test_rollbacks_go_to_cleaned_copies_and_one_version_further_each_time(shop):
    for day in (1, 2, 3):
        shop.day(day)
    shop.write("forget/2026-03-04.txt", GONE.upper())  # which no run has seen
    rollback(shop.config_file)
    assert (shop.live.name, shop.missing) == ("2026-03-02.2", {GONE})
    rollback(shop.config_file)
    assert (shop.live.name, shop.missing) == ("2026-03-01.2", {GONE})
    with pytest.raises(InputError, match="no good version is older"):
        rollback(shop.config_file)
    rollback(shop.config_file, "2026-03-02.1")
    assert shop.live.name == "2026-03-02.2"  # the copy is made once
    assert not list((shop.home / "leases").iterdir())


def test_a_repair_and_a_backfill_leave_no_deleted_id_live(shop):
    shop.day(2)
    shop.day(3, GONE)
    shutil.rmtree(shop.live)
    repair(shop.config_file)
    assert (shop.live.name, shop.missing) == ("2026-03-02.2", {GONE})
    shop.day(1, "12001")
    assert (shop.live.name, shop.missing) == ("2026-03-02.3", {GONE, "12001"})
    assert GONE not in graphmill.load(shop.home / "versions/2026-03-01.1").ids("user")


def test_a_run_that_was_planned_before_the_request_publishes_a_copy(shop):
    run = shop.day(1, until="export")
    shop.write("forget/2026-03-02.txt", GONE)
    forget(shop.config_file)
    shop.finish(run)
    assert (shop.live.name, shop.missing) == ("2026-03-01.2", {GONE})
    assert len(list((shop.home / "log").iterdir())) == 1  # so the version itself was never live


def test_a_run_that_stops_still_deletes_unless_the_list_has_nearly_everyone(shop):
    shop.everyone = USERS[1:]
    shop.configure(id_type={"user": "int"}).day(1)
    shop.write("forget/2026-03-02.txt", "+12001\n")
    with pytest.raises(InputError, match="has no files"):
        run_config(load_config(shop.config_file), "2026-03-02")
    assert (shop.live.name, shop.missing) == ("2026-03-01.2", {"12001"})
    shop.deliver(3, *USERS[1:-2])
    with pytest.raises(InputError, match=r'would take 93% of the IDs of "user"(.|\n)*accept: .mass_deletion'):
        run_config(load_config(shop.config_file), "2026-03-03")
    assert shop.live.name == "2026-03-01.2"


def test_a_lost_record_of_requests_stops_the_run(shop):
    for day, user in enumerate(USERS[:2], 1):
        shop.deliver(day, user)
        shop.start(f"2026-03-0{day}")
    (record := shop.home / "deleted/user/00000001.parquet").unlink()
    with pytest.raises(InputError, match=r"00000001\.parquet is missing"):
        shop.start("2026-03-02")
    record.touch()
    assert len(shop.start("2026-03-02").plan.lists["deleted.user"]) == 3  # its file still has the request


@pytest.mark.parametrize(
    ("text", "options", "says"),
    [
        ("", {"id": "user_id"}, "is empty, though delete.user.id names its column"),
        ("\n", {"id": "user_id"}, "is empty"),
        ("", {"header": True}, "is empty, though it should have a header"),
        ("", {"header": True, "format": "lines"}, "is empty"),
        ("1,20,003\n", {"id": 0}, "may be one number"),
        ("4,00638E+12\n", {"id": 0}, "may be one number"),
        ("12003\n", {"id": "user_id"}, "user_id"),
        ("12,003\n", {}, '"12,003" may be one number'),
        ("7\n12 003\n", {"id": 0}, '"12 003" may be one number'),
        ("user_id\n12,003\n", {"id": "user_id"}, "line 2"),
        ("4.00638E+12\n", {}, "has lost digits"),
    ],
)
def test_an_unclear_list_stops_the_run_and_deletes_nobody(shop, text, options, says):
    shop.deliver(1)
    shop.write("gone.csv", text)
    with pytest.raises(InputError, match=says):
        shop.configure(delete={"user": {"path": "gone.csv", **options}}).start("2026-03-01")
    assert not (shop.home / "deleted").exists()


@pytest.mark.parametrize(
    ("name", "text", "id"),
    [
        ("a.csv", "id\n", "id"),
        ("a.jsonl", "", "id"),
        ("a.jsonl.gz", gzip.compress(b"", mtime=0), "id"),
        ("a.txt", "", None),
    ],
)
def test_a_list_may_have_no_request(shop, name, text, id):
    shop.deliver(1)
    shop.write(name, text)
    assert (
        "deleted.user" not in shop.configure(delete={"user": {"path": name, "id": id}}).start("2026-03-01").plan.lists
    )


def test_forget_and_repair_take_out_every_spelling_unless_they_are_accepted_as_different(shop):
    shop.day(1)
    shop.write("forget/2026-03-02.txt", GONE.upper())
    forget(shop.configure(validation={"accept": ["deleted_spelling"]}).config_file)
    assert shop.missing == set()
    forget(shop.configure(validation={}).config_file)
    assert (shop.live.name, shop.missing) == ("2026-03-01.2", {GONE})
    shutil.rmtree(shop.live)
    repair(shop.config_file)
    assert (shop.live.name, shop.missing) == ("2026-03-01.3", {GONE})


def test_a_carried_node_is_deleted_in_another_spelling(shop):
    shop.configure(models={"main": {"algorithm": "deepwalk", "dim": 4, "warm_start": True}}).day(1)
    shop.everyone = USERS[1:]
    shop.day(2, GONE.upper())
    assert set(graphmill.load(shop.home).ids("user")) == set(USERS[1:])


def test_a_rerun_goes_live_though_a_copy_has_taken_a_later_name(shop):
    shop.day(1)
    shop.everyone = [*USERS, "late"]
    rerun = shop.day(1, GONE, until="export")
    forget(shop.config_file)
    assert shop.live.name == "2026-03-01.3"
    shop.finish(rerun)
    assert (shop.live.name, shop.missing) == ("2026-03-01.2", {GONE})
    repair(shop.config_file)
    assert shop.live.name == "2026-03-01.2"


def test_score_reads_integers_and_leaves_out_the_deleted(shop):
    shop.everyone = USERS[1:]
    shop.configure(id_type={"user": "int"}).day(1)
    shop.write("forget/2026-03-02.txt", "12001\n")
    forget(shop.config_file)
    later = shop.write("later.csv", "12001,i9\n12002,i9\n")
    version, result = score_version(load_config(shop.config_file), str(later))
    [found] = result.lists.values()
    assert (version, found.segments["all"]["users"]) == ("2026-03-01.2", 1)


def test_a_point_that_may_mark_thousands_deletes_nobody(shop):
    shop.deliver(1, "12.000")
    with pytest.raises(InputError, match="may be 12 or 12000"):
        shop.configure(id_type={"user": "int"}).start("2026-03-01")
    [file] = find_input(config := load_config(shop.config_file), dt.date(2026, 3, 1))[1]["delete.user"]
    with pytest.raises(InputError, match="may be 12 or 12000"):  # as `graphmill check` reads it
        read_requests(config, "user", [file], integer=True)
    assert not (shop.home / "deleted").exists()
