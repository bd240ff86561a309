"""What the gates on size stop, and what becomes of a bad day in the windows after it."""

import datetime as dt
import json
import shutil

import pytest

from graphmill.config.loader import load_config
from graphmill.config.schema import Spark
from graphmill.errors import InputError
from graphmill.ingest import expectations
from graphmill.runner.preflight.input_size import measure_input
from graphmill.runner.retention import apply_retention
from graphmill.runner.runner import Runner
from graphmill.runner.stages import Step, stage_folders
from graphmill.spark.session import LazySpark
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.outputs import Check
from graphmill.store.versions import Versions
from project import Project

CLICK = {"path": "in/{date}/", "src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
ROWS = 1000


def date(day):
    """Day 2 is a Monday."""
    return dt.date(2026, 3, day)


class Shop(Project):
    def deliver(self, *days, rows=ROWS, extra=""):
        for day in days:
            self.write(f"in/{date(day)}/clicks.csv", table("user,item", rows) + extra)

    def day(self, day, accept=None, **settings):
        """Validates, and publishes a manifest alone. Returns the days that were read, if `check` agrees."""
        run = self.configure(**settings).start(str(date(day)), accept)
        try:
            failures = measure_input(load_config(self.config_file), date(day)).failures
        except InputError as error:
            failures = [str(error)]
        try:
            with Runner(run, spark=self.spark, launched=True) as runner:  # which writes no report
                runner.execute(Step("validate"))
        except InputError as error:
            if not failures or failures[0] not in str(error):
                pytest.fail(f"check says {failures}, and the run says {error}")
            raise
        assert accept or not failures
        self.validated = run.validate.output
        counts = self.validated.counts
        version = run.versions.reserve(run.plan.date, run.version_key)
        manifest = VersionManifest(
            version=version,
            date=run.plan.date,
            parent=None,
            models={},
            files=[],
            run=run.path,
            stages=stage_folders(run),
            day_rows={name: each.newest for name, each in counts.items() if each.newest is not None},
            window_rows={name: each.by_day for name, each in counts.items()},
            volume_accepted=self.validated.volume_accepted,
        )
        (run.versions.folder(version) / "manifest.json").write(manifest.to_bytes())
        run.versions.publish(version)
        apply_retention(run, version)
        return [each.day for each in counts["click"].by_day]

    def stops(self, day, says, **settings):
        with pytest.raises(InputError, match=says) as caught:
            self.day(day, **settings)
        return str(caught.value)


def table(header, rows):
    return f"{header}\n" + "".join(f"u{row % 97},i{row % 100}\n" for row in range(rows))


def catalogue(rows):
    return "item,shelf\n" + "".join(f"i{row},s{row % 5}\n" for row in range(rows))


@pytest.fixture
def real_shop(tmp_path, spark):
    threads = LazySpark(Spark(), spark.log_file)  # which starts no Java for small input
    shop = Shop(tmp_path, threads).configure(
        window_days=3, edges={"click": CLICK}, models={"main": {"algorithm": "popular"}}
    )
    shop.deliver(2, 3, 4, 5, 6)
    yield shop
    threads.close()


@pytest.fixture
def shop(real_shop, monkeypatch):
    """Without the Data Docs, which take most of a small validation's time."""

    def run_expectations(measures, *_):
        each = ((subject, measure) for subject in measures for measure in measures[subject])
        return [Check(subject=name, measure=m.name, observed=m.value, rule=m.rule, passed=m.holds) for name, m in each]

    monkeypatch.setattr(expectations, "run_expectations", run_expectations)
    return real_shop


@pytest.mark.slow
def test_a_stopped_day_is_named_in_the_next_days_log_stats_and_report(real_shop, caplog):
    shop = real_shop
    shop.write("items.csv", catalogue(100))
    shop.run(date=str(date(3)), nodes={"item": {"path": "items.csv", "id": "item"}}, export={"shards": 1})
    assert "nothing to compare" in (shop.live / "report.html").read_text()
    shop.deliver(4, rows=10)
    with pytest.raises(InputError, match=r"(?s)has 10 rows for 2026-03-04.*max_volume_change.*--accept-volume"):
        shop.run(date=str(date(4)))
    run = shop.run(date=str(date(5)))
    stats, says = json.loads((shop.live / "stats.json").read_text()), "2026-03-04 is left out of relation"
    assert (stats["rows"]["read"], stats["missing_days"]) == (2 * ROWS, {"click": ["2026-03-04"]})
    assert [(each["input"], each["date"]) for each in stats["left_out_days"]] == [("click", "2026-03-04")]
    assert says in caplog.text
    assert says in (shop.live / "report.html").read_text()
    manifest = run.versions.manifest(shop.live.name)
    assert manifest.window_rows == {"click": {date(3): ROWS, date(5): ROWS}}
    assert {each.measure for each in run.validate.output.checks} > {"newest_day_rows", "window_rows", "table_rows"}


def test_a_first_run_passes_and_says_why(shop, caplog):
    caplog.set_level("INFO")
    shop.deliver(4, rows=10)
    assert shop.day(4) == [2, 3, 4]
    assert "nothing to compare" in caplog.text


@pytest.mark.parametrize("way_out", ["mended", "accepted", "turned off"])
def test_a_stopped_day_stays_out_until(shop, way_out):
    shop.day(3)
    shop.deliver(4, rows=10)
    assert "Runs of later dates leave out 2026-03-04" in shop.stops(4, "has 10 rows for")
    assert shop.day(5) == [3, 5]
    if way_out == "mended":
        shop.deliver(4)
    elif way_out == "accepted":
        shop.day(4, accept="a holiday")
    else:
        shop.configure(validation={"max_volume_change": False})
    assert shop.day(5) == [3, 4, 5]
    assert shop.day(6) == [4, 5, 6]


def test_a_rollback_withdraws_what_was_accepted(shop):
    shop.day(3)
    shop.deliver(4, 5, rows=10)
    shop.day(4, accept="a mistake")
    Versions(Location(str(shop.home))).roll_back("2026-03-03.1")
    shop.stops(5, "has 10 rows for")
    assert shop.day(6) == [6]


def test_a_date_that_is_run_again_is_compared_with_its_own_version(shop):
    shop.day(2)
    shop.deliver(2, rows=10)
    for _ in range(2):
        shop.stops(2, "has 10 rows for")


def test_a_day_whose_rows_are_nearly_all_dropped_is_as_small_as_what_is_left(shop):
    shop.day(3, validation={"drop": "src_missing"})
    shop.deliver(4, rows=10, extra=",i1\n" * ROWS)
    shop.stops(4, "has 10 usable rows for")
    assert shop.day(5) == [3, 5]


FAULTS = {
    "too few rows": lambda shop: shop.deliver(4, rows=10),
    "a flood": lambda shop: shop.deliver(4, rows=30 * ROWS),
    "rejected rows": lambda shop: shop.deliver(4, extra=",i1\n"),
    "a finding": lambda shop: shop.deliver(4, extra="NULL,i1\n" * (ROWS // 2)),
    "another table": lambda shop: shop.write(f"in/{date(4)}/clicks.csv", table("from,to", ROWS)),
    "a damaged file": lambda shop: shop.write(f"in/{date(4)}/more.csv.gz", b"\x1f\x8b\x08\x00 cut short"),
    "a file twice": lambda shop: shop.write(f"in/{date(4)}/clicks.csv.gz", b""),
    "half written": lambda shop: shop.write(f"in/{date(4)}/_temporary/0/part-1.csv", "u1,i1\n"),
}


@pytest.mark.parametrize("is_run", [True, False], ids=["stopped", "never run"])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_bad_day_holds_up_no_other(shop, fault, is_run):
    shop.day(3)
    FAULTS[fault](shop)
    if is_run:
        shop.stops(4, "2026-03-04")
    assert shop.day(5) == [3, 5]
    assert [each.date for each in shop.validated.left_out] == [date(4)]
    assert shop.start(str(date(5))).published_version()  # the same date again has nothing to do
    assert shop.day(6) == [5, 6]


def test_a_first_run_stops_for_an_earlier_day_and_the_next_date_goes_on(shop):
    shop.deliver(3, extra=",i1\n")
    for _ in range(2):
        shop.stops(4, "empty src ID")
    assert shop.day(5) == [4, 5]


def test_a_mended_config_brings_its_days_back(shop):
    shop.day(3)
    shop.deliver(4, extra=",i1\n")
    shop.stops(4, "empty src ID")
    shop.stops(5, "no column", edges={"click": CLICK | {"src": "customer"}})
    assert shop.day(6, edges={"click": CLICK}, validation={"drop": "src_missing"}) == [4, 5, 6]


def test_a_catalogue_that_does_not_join_costs_no_day(shop):
    shop.write("items.csv", catalogue(100))
    shop.day(3, nodes={"item": {"path": "items.csv", "id": "item"}})
    shop.write("items.csv", catalogue(100).replace("\ni", "\nI"))
    assert "leave out" not in shop.stops(4, "unmatched_ids")
    shop.deliver(5, extra=",i1\n")  # which hides behind the catalogue's fault
    shop.stops(5, "unmatched_ids")
    shop.write("items.csv", catalogue(100))
    assert shop.day(6) == [4, 6]


def test_only_the_relation_at_fault_loses_its_day(shop):
    for day in (3, 4, 5):
        shop.write(f"buys/{date(day)}.csv", table("user,item", 100) + ",i1\n" * (day == 4))
    shop.day(3, edges={"click": CLICK, "buy": CLICK | {"path": "buys/{date}.csv"}})
    shop.stops(4, "empty src ID")
    assert shop.day(5) == [3, 4, 5]
    assert [(each.input, each.date) for each in shop.validated.left_out] == [("buy", date(4))]


@pytest.mark.parametrize("section", ["nodes", "features", "edges"])
def test_a_table_that_is_cut_short_stops_the_run_and_costs_no_day(shop, section):
    settings = {
        "nodes": {"item": {"path": "items.csv", "id": "item"}},
        "features": {"item": {"path": "items.csv", "id": "item", "slots": "shelf"}},
        "edges": {"click": CLICK, "on": {"path": "items.csv", "header": True, "src_type": "item", "dst_type": "shelf"}},
    }
    shop.write("items.csv", catalogue(400))
    shop.day(3, **{section: settings[section]})
    shop.write("items.csv", catalogue(100))
    shop.stops(4, r"(?s)has 100 rows, where 400 are usual.*items.csv.*--accept-volume")
    shop.write("items.csv", catalogue(390))
    assert shop.day(5) == [3, 4, 5]
    shop.write("items.csv", catalogue(100))
    shop.day(5, accept="the summer range has gone")
    assert shop.day(6) == [4, 5, 6]
    assert not shop.validated.volume_accepted


def test_a_window_that_has_lost_its_days_stops_the_run(shop):
    shop.day(5, window_days=5)
    for day in (2, 3, 4):
        shutil.rmtree(shop.folder / f"in/{date(day)}")
    shop.stops(6, r"(?s)2,000 rows in its window, where 5,000.*2026-03-02, 2026-03-03, 2026-03-04.*--accept-volume")
    assert shop.day(6, accept="they were wrong") == [5, 6]


def test_a_version_without_records_of_sizes_still_guards_the_day_and_the_next_run_records_them(shop):
    shop.write("items.csv", catalogue(400))
    shop.day(3, nodes={"item": {"path": "items.csv", "id": "item"}})
    shutil.rmtree(shop.home / "days")
    for file in shop.home.glob("versions/*/manifest.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"window_rows": None}))
    shop.deliver(4, rows=10)
    shop.stops(4, "has 10 rows for 2026-03-04")
    assert shop.day(5) == [3, 5]
    shop.write("items.csv", catalogue(100))
    shop.stops(6, "has 100 rows, where 400 are usual")


def test_a_window_may_fill_and_change_its_length(shop):
    shop.deliver(9, 10)
    assert shop.day(2, window_days=7) == [2]
    assert shop.day(6) == [2, 3, 4, 5, 6]
    assert shop.day(9, window_days=2) == [9]
    assert shop.day(10, window_days=30) == [2, 3, 4, 5, 6, 9, 10]


def test_after_a_long_gap_the_window_stops_runs_only_until_it_has_some_days(shop):
    shop.day(6, window_days=5)
    shop.deliver(16, 17)
    shop.stops(16, "1,000 rows in its window, where 5,000")
    assert shop.day(17) == [16, 17]


def test_a_new_level_is_accepted_once(shop):
    shop.day(4, retention={"versions": 1})
    shop.deliver(5, 6, 9, 10, rows=100)
    shop.stops(5, "has 100 rows for")
    assert shop.day(6, accept="a partner has left") == [4, 6]
    assert shop.day(9) == [9]
    assert shop.day(10) == [9, 10]


@pytest.mark.parametrize("rows", [50, 0])
def test_a_first_weekend_passes_and_so_does_a_table_of_its_visitors(shop, rows):
    shop.deliver(7, rows=rows)
    for day, count in ((6, 97), (7, 5)):
        shop.write(f"users/{date(day)}.csv", "user\n" + "".join(f"u{row}\n" for row in range(count)))
    shop.day(6, nodes={"user": {"path": "users/{date}.csv", "id": "user"}}, validation={"accept": "unmatched_ids"})
    assert shop.day(7) == [5, 6, 7]


def test_a_quiet_weekend_does_not_excuse_a_catalogue_that_is_cut_short(shop):
    shop.deliver(7, rows=100)
    for day, count in ((6, 338), (7, 20)):
        shop.write(f"items/{date(day)}.csv", catalogue(count))
    shop.day(6, nodes={"item": {"path": "items/{date}.csv", "id": "item"}})
    shop.stops(7, "nodes.item has 20 rows, where 338 are usual")
