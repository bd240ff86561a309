"""Which runs stay under plan format 1, whose reading of the input the first release stored."""

import pytest

from graphmill.runner.retention import renew_lease
from graphmill.runner.stages import stage_folders
from graphmill.store.run import Plan, Run
from handmade import Home


@pytest.fixture
def home(project):
    return Home(project)


def released_run(home, day):
    """As the first release leaves a run that it has validated."""
    new = home.start(day)
    for made in ("runs/" + str(new.plan.date), "leases"):
        home.delete(made)
    run = Run.of(Plan(**dict(new.plan) | {"format_version": 1}))
    renew_lease(run)
    run.freeze()
    run.validate.manifest_file.write(b"{}")
    return run


def test_a_new_run_has_the_newest_format_and_stages_of_its_own(home):
    new = home.start(1)
    assert (new.plan.format_version, new.config.edges["link"].src) == (2, None)
    assert set(stage_folders(new)).isdisjoint(stage_folders(released_run(home, 1)))


def test_unfinished_work_goes_on_by_position_even_on_other_ranks(home):
    old = released_run(home, 1)
    resumed = home.start(1, train={"processes": 2})
    assert stage_folders(resumed) == stage_folders(old)
    assert Run.open(resumed.folder.url).config.edges["link"].src == 0


def test_a_published_date_stays_and_the_next_reads_unchanged_files_again(home):
    old = released_run(home, 1)
    version = home.finish(old)
    assert home.start(1).published_version() == version
    assert home.start(2).validate.folder != old.validate.folder
    assert released_run(home, 3).folder == home.start(3).folder
