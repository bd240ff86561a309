import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmill.errors import InputError
from graphmill.store.history import History, LogRecord, order_of
from graphmill.store.location import Location
from graphmill.store.versions import Versions

VERSIONS = [f"2026-03-0{day}.{number}" for day in range(1, 5) for number in (1, 2, 10)]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(VERSIONS))))
def test_only_a_rollback_moves_the_pointer_back_and_the_live_version_is_the_last_good_one(changes):
    history = History()
    for rolls_back, version in changes:
        if rolls_back != (version in history.published):
            continue
        before = history.live
        history.apply(LogRecord(action="rollback" if rolls_back else "publish", version=version, at=dt.datetime.now()))
        assert history.live == (version if rolls_back else max(filter(None, (before, version)), key=order_of))
        assert history.good()[-1] == history.live


@pytest.fixture
def versions(tmp_path):
    store = Versions(Location(str(tmp_path)))
    for day in (1, 2, 3):
        store.publish(store.reserve(dt.date(2026, 3, day), "content"))
    return store


def test_a_run_whose_parent_was_rolled_back_is_not_published(versions):
    Versions(versions.home).roll_back(versions.before_live())
    with pytest.raises(InputError, match="rolled back while it ran"):
        versions.publish("2026-03-04.1", builds_on="2026-03-03.1")
    assert versions.live() == "2026-03-02.1"


def test_live_and_pinned_versions_do_not_expire_and_an_expired_name_is_not_used_again(versions):
    Versions(versions.home).pin("2026-03-02.1", True)
    assert [versions.expire(f"2026-03-0{day}.1") for day in (1, 2, 3)] == [True, False, False]
    assert versions.reserve(dt.date(2026, 3, 1), "content") == "2026-03-01.2"
    with pytest.raises(InputError, match="removed by retention"):
        versions.roll_back("2026-03-01.1")
