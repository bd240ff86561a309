import datetime as dt
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmill.errors import GraphmillError, InputError
from graphmill.store.location import Location
from graphmill.store.outputs import TablePartition, Tables
from graphmill.store.parts import read_array, write_array
from graphmill.store.records import DamagedError, write_file
from graphmill.store.stage import Stage
from graphmill.store.tables import read_partitions, read_rows
from graphmill.store.versions import Reservation, Versions

DAY = dt.date(2026, 3, 5)


@pytest.fixture
def root(tmp_path):
    return Location(str(tmp_path))


def race(work, count=8):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def test_one_of_many_creators_wins(root):
    won = race(lambda number: (root / "a/file").create(bytes([number])))
    assert won.count(True) == 1
    assert (root / "a/file").read() == bytes([won.index(True)])
    assert (root / "a").children() == [root / "a/file"]


@given(st.integers(1, 60), st.integers(1, 9), st.integers(1, 9), st.integers(1, 100), st.data())
def test_a_table_reads_back_in_any_arrangement(num_rows, stored_as, read_as, part_bytes, data):
    root, table = Location(f"memory://{uuid.uuid4().hex}"), np.arange(num_rows * 3.0).reshape(-1, 3)
    partitions = [
        TablePartition(table="t", partition=each, rows=write_array(root, str(each), table[each::stored_as], part_bytes))
        for each in range(stored_as)
    ]
    tables = Tables(num_partitions=stored_as, partitions=partitions)
    start, stop = sorted(data.draw(st.tuples(*[st.integers(0, num_rows)] * 2)))
    np.testing.assert_array_equal(read_rows(root, tables, "t", start, stop), table[start:stop])
    again = np.full_like(table, -1)
    for partition, place, rows in read_partitions(root, tables, "t", list(range(read_as)), read_as):
        again[partition::read_as][place : place + len(rows)] = rows
    np.testing.assert_array_equal(again, table)


@pytest.mark.parametrize(
    ("damage", "says"),
    [(lambda data: data[:-4], "manifest says"), (lambda data: data[:-1] + b"!", "checksum"), (None, "missing")],
)
def test_a_damaged_part_is_named(root, damage, says):
    stored = write_array(root, "a", np.arange(10))
    file = root / stored.parts[0].path
    file.write(damage(file.read())) if damage else file.delete()
    with pytest.raises(DamagedError, match=f"a-00000.npy.*{says}"):
        read_array(root, stored, 2, 4)


def test_only_a_complete_stage_can_be_stale(root):
    stage = Stage("export", root, Reservation)
    assert not stage.is_stale("first training")
    stage.produce(lambda attempt: Reservation(key=attempt), "first training")
    assert not stage.is_stale("first training")
    assert stage.is_stale("second training")


def test_no_file_may_pass_256_mib(root):
    with pytest.raises(GraphmillError, match="limit of 256 MiB"):
        write_file(root, "big", bytes((256 << 20) + 1))


def test_a_newer_format_asks_for_an_upgrade(root):
    (root / "r.json").write(b'{"format_version": 99}')
    with pytest.raises(InputError, match="format version 99"):
        Reservation.read(root / "r.json")


def test_racing_runs_get_one_name_for_each_content(root):
    names = race(lambda number: Versions(root).reserve(DAY, f"content {number % 3}"), 12)
    assert names == names[:3] * 4
    assert sorted(names[:3]) == ["2026-03-05.1", "2026-03-05.2", "2026-03-05.3"]


def test_racing_publishes_leave_the_newest_date_live(root):
    race(lambda number: Versions(root).publish(f"{DAY - dt.timedelta(number // 2)}.1"), 12)
    assert len((root / "log").children()) == 6
    pointer = json.loads((root / "current.json").read())
    assert (pointer["version"], pointer["path"]) == ("2026-03-05.1", "versions/2026-03-05.1")


def test_an_unknown_protocol_is_the_users_fault():
    with pytest.raises(InputError, match="Give a local path or a URL"):
        Location("s4://bucket/x").exists()
