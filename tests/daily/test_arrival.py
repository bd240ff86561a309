"""Which files are data, and whether their writer has finished."""

import datetime as dt
import os

import pytest

from graphmill.config.loader import load_config
from graphmill.errors import InputError
from graphmill.ingest.partitions import find_input, missing_inputs
from graphmill.ingest.read import list_files
from graphmill.store.location import Location
from handmade import Home

TODAY = dt.date(2026, 3, 5)


def lay_out(project, path, names, **settings):
    for name in names:
        project.write(name.replace("TODAY", str(TODAY)), "1,2\n")
    return load_config(project.configure(edges={"link": {"path": path}}, **settings).config_file)


def earlier(*names, days=(3, 4)):
    return [f"in/2026-03-0{day}/{name}" for day in days for name in names]


@pytest.mark.parametrize(
    ("path", "names", "sign"),
    [
        ("in/{date}/", ["in/TODAY/a.csv", "in/TODAY/_temporary/0/b.csv"], "_temporary"),
        ("in/{date}/*.csv", ["in/TODAY/a.csv", "in/TODAY/b.csv.tmp"], "b.csv.tmp"),
        ("in/{date}", ["in/TODAY/a.csv", "in/TODAY/.part-1.inprogress.1c"], "inprogress"),
        ("in/{date}", ["in/TODAY/a.csv", "in/TODAY/.spark-staging-1/b.csv"], "staging"),
        ("in/{date}", ["in/TODAY/h=0/a.csv", "in/TODAY/h=0/_SUCCESS", "in/TODAY/h=1/_temporary/b.csv"], "h=1"),
        ("in/*/{date}", ["in/e/TODAY/a.csv", "in/w/TODAY/a.csv", "in/w/TODAY/b.csv._COPYING_"], "_COPYING_"),
        ("in/{date}*.csv", ["in/TODAY-0.csv", "in/TODAY-1.csv.tmp", "in/_SUCCESS"], "1.csv.tmp"),
        ("t/d={date}", ["t/d=TODAY/a.csv", "t/_temporary/0/_temporary/attempt/d=TODAY/b.csv"], "t/_temporary"),
        ("in/{date}", ["in/TODAY/a.csv", *earlier("a.csv", "_SUCCESS")], "05/_SUCCESS"),
        ("in/{date}/a.csv", ["in/TODAY/a.csv", *earlier("a.csv"), *earlier("_SUCCESS", days=[3])], "05/_SUCCESS"),
        ("in/{date}", ["in/TODAY/a.csv", "in/TODAY/b.tmp", *earlier("a.csv"), *earlier("b.tmp", days=[4])], "b.tmp"),
        ("in", ["in/a.csv", "in/_temporary/0/b.csv"], "_temporary"),
    ],
)
def test_a_half_written_day_is_waited_for(project, path, names, sign):
    config = lay_out(project, path, names)
    [awaited] = missing_inputs(config, TODAY)
    assert sign in awaited
    with pytest.raises(InputError, match=f"has not arrived in full: .*{sign}"):
        find_input(config, TODAY)


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("in/{date}", ["in/TODAY/a.csv", "in/TODAY/_SUCCESS", "in/TODAY/_temporary/0/b.csv", "in/TODAY/h=1/b.tmp"]),
        ("in/{date}", ["in/TODAY/a.csv", "in/TODAY/b.tmp", *earlier("a.csv", "b.tmp")]),
        ("in/{date}", ["in/TODAY/a.csv", *earlier("a.csv", days=(1, 2, 3, 4)), *earlier("_SUCCESS", days=[1])]),
        ("in/{date}", ["in/TODAY/0.part", "in/2026-03-06/a.csv", "in/2026-03-06/b.tmp", "in/_temporary/0/b.csv"]),
        ("in/{date}/click/", ["in/TODAY/click/a.csv", "in/TODAY/other/_temporary/b.csv"]),
        ("in/{date}.csv", ["in/TODAY.csv", "in/2026-03-04.csv", "in/2026-03-06.csv.tmp", "in/_SUCCESS"]),
        ("t/d={date}", ["t/d=TODAY/a.csv", "t/_temporary/0/_temporary/attempt/d=2026-03-06/b.csv"]),
        ("in/a.csv", ["in/a.csv", "in/_temporary/0/b.csv"]),
    ],
)
def test_litter_holds_up_no_finished_day(project, path, names):
    config = lay_out(project, path, names)
    assert missing_inputs(config, TODAY) == []
    assert len(find_input(config, TODAY)[0]["link"][-1].files) == 1


def test_a_marker_of_ones_own_settles_it(project):
    names = ["in/TODAY/a.csv", "in/TODAY/b.tmp", "in/TODAY/_DONE", *earlier("a.csv", "_SUCCESS")]
    assert missing_inputs(lay_out(project, "in/{date}", names, wait={"marker": "_DONE"}), TODAY) == []


def test_a_half_written_day_is_left_out_of_later_windows_on_an_object_store_too(project):
    root = Location(f"memory:/{project.folder}")
    for name in [*earlier("a.csv", days=(1, 2, 3, 4, 5)), *earlier("_SUCCESS", days=(2, 4, 5))]:
        (root / name).write(b"1,2\n")
    partitions = find_input(lay_out(project, f"{root}/in/{{date}}", [], window_days=5), TODAY)[0]["link"]
    root.delete()
    assert [each.date.day for each in partitions if each.files] == [1, 2, 4, 5]
    assert "2026-03-03/_SUCCESS is missing" in partitions[2].left_out


def test_a_catalogue_is_waited_for_until_its_litter_is_a_day_old(project):
    config = lay_out(project, "e.csv", ["e.csv", "items/0.csv", "items/1.csv.tmp"], nodes={"node": {"path": "items"}})
    with pytest.raises(InputError, match=r"nodes\.node has not arrived in full"):
        find_input(config, TODAY)
    os.utime(project.folder / "items/1.csv.tmp", (1e9, 1e9))
    assert missing_inputs(config, TODAY) == []


def test_an_undated_folder_may_grow_but_not_be_half_replaced(project):
    config = lay_out(project, "in", ["in/0.csv", "in/1.csv.tmp"])
    Home(project).publish(4)
    project.write("in/2.csv", "1,2\n")
    assert missing_inputs(config, TODAY) == []
    project.write("in/0.csv", "3,44\n")
    assert len(missing_inputs(config, TODAY)) == 1


def test_backups_and_notes_are_skipped_unless_the_path_asks_for_them(project):
    data = ["a.csv", "a (1).csv", "a.csv.1", "notes.csv", "old.csv", "x.log", "state=old/part-0", "v=1.bak/part-0"]
    skipped = ["a.csv.bak", "a.csv~", "#a.csv#", "a.csv.orig", "a.BAK", "a.csv.bak.gz", "a.csv.bak-20260301"]
    skipped += ["README.md", "README", "readme.txt", "LICENSE", "a.csv.md5", "SHA256SUMS", "backup/a.csv"]
    for name in data + skipped:
        project.write(f"in/{name}", name)
    for pattern, names in (("in", data), ("in/*", data), ("in/*.csv.bak", ["a.csv.bak"]), ("in/README", ["README"])):
        found = {file.url for file in list_files(f"{project.folder}/{pattern}")}
        assert found == {f"{project.folder}/in/{name}" for name in names}


@pytest.mark.parametrize(
    "names",
    [
        ("a.csv.gz", "a.csv.zst"),
        *(("a.csv", other) for other in ("a.csv.gz", "a (1).csv", "a_backup.csv", "Copy of a.csv", "a.parquet")),
        *(("a.tsv", other) for other in ("a (copy).tsv", "a.tsv.1")),
    ],
)
def test_two_forms_of_one_file_stop_the_run(project, names):
    paths = [f"in/{name}" for name in names]
    for path in ("in", paths):
        with pytest.raises(InputError, match="two forms of one file") as caught:
            find_input(lay_out(project, path, paths), TODAY)
        assert all(name in str(caught.value) for name in names)
