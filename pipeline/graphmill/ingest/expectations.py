"""The Great Expectations suite that decides whether a run goes on, and its Data Docs.

Great Expectations scans its frame once for each metric. So Spark's one pass does the counting, and the suite
checks one row of measures for each relation.
"""

import datetime as dt
import os
import tempfile
from pathlib import Path
from typing import Any

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.expectations.core.expect_column_max_to_be_between import ExpectColumnMaxToBeBetween

from graphmill.ingest.measures import Measure
from graphmill.store.location import Location
from graphmill.store.outputs import Check


def run_expectations(
    measures: dict[str, list[Measure]], docs: Location, date: dt.date, overridden: list[Measure]
) -> list[Check]:
    """Validate each relation's measures, and write the Data Docs site to `docs`.

    The `overridden` measures do not hold, and were accepted by hand. Data Docs know only success and failure, so they
    show these as successes that say so.
    """
    with tempfile.TemporaryDirectory() as folder:
        context = _context(folder)
        source = context.data_sources.add_pandas("graphmill")
        checks = []
        for name, its in measures.items():
            passed = _validate(
                context, source, name, [_waive(each) if each in overridden else each for each in its], date
            )
            checks += [_check(name, each, passed[each.name] and each not in overridden) for each in its]
        context.build_data_docs()
        for path in Path(folder).rglob("*"):
            if path.is_file():
                (docs / path.relative_to(folder).as_posix()).write(path.read_bytes())
    return checks


def _context(folder: str) -> Any:
    site: Any = {
        "class_name": "SiteBuilder",
        "show_how_to_buttons": False,
        "store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": folder},
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
    }
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(),
        data_docs_sites={"run": site},
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def _validate(context: Any, source: Any, relation: str, measures: list[Measure], date: dt.date) -> dict[str, bool]:
    """Whether each measure holds."""
    expectations = [
        ExpectColumnMaxToBeBetween(column=each.name, min_value=each.low, max_value=each.high, description=each.rule)
        for each in measures
    ]
    suite = context.suites.add(gx.ExpectationSuite(relation, expectations))
    batch = source.add_dataframe_asset(relation).add_batch_definition_whole_dataframe("measures")
    definition = context.validation_definitions.add(gx.ValidationDefinition(name=relation, data=batch, suite=suite))
    frame = pd.DataFrame([{each.name: each.value for each in measures}])
    run_id = gx.RunIdentifier(run_name=str(date))
    results = definition.run(batch_parameters={"dataframe": frame}, run_id=run_id).results
    return {result.expectation_config.kwargs["column"]: result.success for result in results}


def _waive(measure: Measure) -> Measure:
    return measure._replace(low=0, high=None, rule=f"Overridden, for the reason in the report: {measure.rule}")


def _check(relation: str, measure: Measure, passed: bool) -> Check:
    return Check(subject=relation, measure=measure.name, observed=measure.value, rule=measure.rule, passed=passed)
