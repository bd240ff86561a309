"""A table has no stamp, so each new run reads it again."""

import pytest

from graphmill.errors import InputError
from graphmill.runner.runner import Runner
from graphmill.store.run import Run

QUERY = {"link": {"sql": "SELECT a, b FROM corrected WHERE day = :date"}}


def fill(spark, *rows):
    days = (f"SELECT DATE'2026-03-0{day}' day, id a, id + 1 b FROM range({count})" for day, count in enumerate(rows, 3))
    spark.session.sql(f"CREATE OR REPLACE TEMP VIEW corrected AS {' UNION ALL '.join(days)}")


@pytest.mark.slow
def test_a_corrected_table_is_read_by_a_new_run_and_a_stopped_day_comes_back_with_it(project, spark):
    project.configure(edges=QUERY, window_days=2, models={"main": {"algorithm": "popular"}}, export={"shards": 1})
    project.configure(validation={"max_volume_change": 0.2})
    fill(spark, 100, 70, 100)
    project.run(date="2026-03-03")
    with pytest.raises(InputError, match="has 70 rows"):
        project.run("validate", date="2026-03-04")
    first = project.run("validate")
    assert first.validate.output.counts["link"].read == 100
    fill(spark, 100, 99, 100)
    assert project.run("validate").validate.output.counts["link"].read == 199
    assert Run.open(first.folder.url).validate.output.counts["link"].read == 100


def test_hosts_share_one_reading_until_host_0_ends(project):
    project.configure(edges=QUERY, train={"hosts": 2})
    joined, first = project.start(), project.start()
    with Runner(joined, host=1):
        pass
    with Runner(first):
        assert joined.folder == first.folder == project.start().folder
    second = project.start()
    assert second.validate.folder != first.validate.folder
    with Runner(first):  # a task of the older run
        pass
    assert project.start().folder == second.folder
