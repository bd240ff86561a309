"""The validate stage: one Spark pass checks every row, and Great Expectations checks the totals."""

import importlib
import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from pyspark.sql import DataFrame

from graphmill.config.edges import Relation
from graphmill.errors import InputError
from graphmill.ingest.audit import Audit, drop_reasons
from graphmill.ingest.id_rules import TypeRule, type_rules
from graphmill.ingest.lists import store_deleted, store_lists
from graphmill.ingest.measures import measure_rows
from graphmill.ingest.messages import explain_failure
from graphmill.ingest.queries import query_rows
from graphmill.ingest.read import count_lines
from graphmill.ingest.rows import RowWriter, WrittenRows
from graphmill.ingest.screening import Reading, Screening
from graphmill.ingest.sources import Origin, RunInput, number_lines
from graphmill.runtime import progress
from graphmill.runtime.memory import collector_paused
from graphmill.spark.exchange import Exchange
from graphmill.spark.jobs import consume
from graphmill.spark.session import LazySpark
from graphmill.store.outputs import Part, Validated, ValidationResults
from graphmill.store.run import Partition, Run
from graphmill.store.stage import StageManifest

log = logging.getLogger(__name__)

_TASKS_PER_CORE = 4


class _Written(NamedTuple):
    attempt: str
    rules: Mapping[str, TypeRule]
    rows: list[WrittenRows]
    features: list[Part]
    listed: list[Part]


def validate(run: Run, spark: LazySpark, attempt: str) -> Validated:
    config, root, attempts = run.config, run.validate.folder, list[str]()

    def read(partitions: dict[str, list[Partition]]) -> Reading[_Written]:
        attempts.append(f"{attempt}-{len(attempts)}" if attempts else attempt)
        return _read(run, spark, attempts[-1], partitions)

    screening = Screening(run.plan, read)
    inputs, audit, written = screening.reading.inputs, screening.reading.audit, screening.reading.output
    for other in set(attempts) - {written.attempt}:
        (root / other).delete()
    audit.joins.log_deleted(written.rules)

    progress.report(0.95, "checking expectations")
    from graphmill.ingest.expectations import run_expectations

    counts, docs = screening.counts(), f"{written.attempt}/data_docs"
    measures = {name: measure_rows(counts[name], config.validation, config.edges.get(name)) for name in counts}
    for gate in screening.gates:
        measures.setdefault(gate.subject, []).append(gate.measure)
    reason = run.plan.accept_volume if screening.failed_gates else None
    overridden = [gate.measure for gate in screening.failed_gates if reason]
    checks = run_expectations(measures, root / docs, run.plan.date, overridden)
    (root / f"{docs}/results.json").write(ValidationResults(checks=checks, volume_accepted=reason).to_bytes())
    validated = Validated(
        accepted=[part for result in written.rows for part in result.accepted],
        rejected=[part for result in written.rows for part in result.rejected],
        clicks=[part for result in written.rows for part in result.clicks],
        features=written.features,
        counts=counts,
        listed=written.listed,
        deleted=store_deleted(run, written.attempt, written.rules),
        volume_accepted=reason,
        integer_types=sorted(inputs.integer_types),
        edge_types={relation: sorted(names) for relation, names in sorted(audit.edge_types.items())},
        checks=checks,
        data_docs=f"{docs}/index.html",
        nothing_to_compare=screening.nothing_to_compare,
    )
    for day in validated.left_out:
        log.warning("%s", day.describe(config))
    if validated.nothing_to_compare and any(each.is_daily for each in config.inputs.values()):
        log.info("This is a first run, so the gates on size have nothing to compare it with.")
    _enforce(run, validated, screening)
    return validated


def _read(run: Run, spark: LazySpark, attempt: str, partitions: dict[str, list[Partition]]) -> Reading[_Written]:
    inputs = RunInput(run.config, run.plan.date, partitions, run.plan.lists)
    # Great Expectations takes seconds to import, in which Java can start and the files can be read. Their formats'
    # libraries are imported by now, so the two threads do not meet in one.
    with ThreadPoolExecutor(1) as background:
        background.submit(_import_expectations)
        exchange = spark.exchange()
        queries = _open_queries(spark, inputs)
        rules = type_rules(inputs)
        writer = RowWriter(run.validate.folder, attempt, rules, drop_reasons(run.config.validation))
        with progress.part(0, 0.9):
            results = _write_files(exchange, inputs, writer)
    for origin, frame in queries:
        results += consume(frame, partial(writer.write_query, origin), WrittenRows)
    audit = Audit()
    audit.merge(result.audit for result in results)
    sections = "features", "nodes"
    with progress.part(0.9, 0.95):
        features, listed = (store_lists(run, exchange, attempt, section, rules, audit) for section in sections)
    return Reading(inputs, audit, _Written(attempt, rules, results, features, listed))


def _import_expectations() -> None:
    """A third of its time would go to looking for garbage among its new classes."""
    with collector_paused():
        importlib.import_module("graphmill.ingest.expectations")


def _open_queries(spark: LazySpark, inputs: RunInput) -> list[tuple[Origin, DataFrame]]:
    queries = []
    for origin in inputs.origins:
        if isinstance(origin.settings, Relation) and origin.settings.sql:
            frame, integer_roles = query_rows(spark.session, origin.relation, origin.settings, origin.date)
            inputs.infer_id_types(origin.settings, integer_roles)
            queries.append((origin, frame))
    return queries


def _write_files(exchange: Exchange, inputs: RunInput, writer: RowWriter) -> list[WrittenRows]:
    """A task reads consecutive splits and writes their rows itself, so they never pass through the JVM."""
    with progress.part(0, 0.1):
        sources = number_lines(inputs.sources, lambda splits: exchange.for_each(splits, count_lines, int))
    num_tasks = min(len(sources), _TASKS_PER_CORE * exchange.num_cores)
    bounds = [len(sources) * task // num_tasks for task in range(num_tasks)] + [len(sources)]
    groups = [sources[start:stop] for start, stop in pairwise(bounds)]
    with progress.part(0.1, 1):
        return exchange.for_each(list(enumerate(groups)), writer.write_files, WrittenRows)


def _enforce(run: Run, validated: Validated, screening: Screening[_Written]) -> None:
    config, root = run.config, run.validate.folder
    inputs, audit, attempt = screening.reading.inputs, screening.reading.audit, screening.reading.output.attempt
    failed = {(check.subject, check.measure) for check in validated.checks if not check.passed}
    quarantine = f"All rejected rows: {root / attempt}/rejected/"
    lines = []
    for relation, counts in validated.counts.items():
        measures = {measure for name, measure in failed if name == relation}
        if failure := explain_failure(inputs, audit, relation, measures):
            lines += failure
        elif rejected := sum(counts.rejected.values()):
            title = config.title_of(relation)
            log.warning("%d of %d rows in %s were rejected. %s", rejected, counts.read, title, quarantine)
        if config.inputs[relation].sql and counts.newest == 0:
            lines.append(f"edges.{relation}.sql gives no rows for {run.plan.date}. Run again once the day has landed.")
    for gate in screening.failed_gates if validated.volume_accepted else ():
        log.warning("%s Accepted: %s", gate.fault.partition("\n")[0], validated.volume_accepted)
    lines += screening.explain()
    screening.record(has_passed=not lines)
    if lines:
        findings = StageManifest(seconds=0, peak_memory=0, output=validated.model_dump(mode="json"))
        run.stopped_validation_file.write(findings.to_bytes())
        lines += [quarantine] if validated.rejected else []
        raise InputError("\n".join([*lines, f"Data Docs: {root / validated.data_docs}"]))
