"""The validate stage: one Spark pass judges every row, and Great Expectations judges the totals."""

import importlib
import logging
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from pyspark.sql import SparkSession

from graphmill import progress
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.measures import measure_rows
from graphmill.ingest.read import count_lines, plan_splits
from graphmill.ingest.rows import DROP_REASONS, INPUT_ROWS, Sorted, Source, read_rows, sort_rows
from graphmill.ingest.verdict import explain_empty, explain_rejections
from graphmill.spark.jobs import consume, for_each, query, scan
from graphmill.spark.session import Spark
from graphmill.store.outputs import RowCounts, Validated
from graphmill.store.run import Run

log = logging.getLogger(__name__)


@dataclass
class _Input:
    """Every file of the run, numbered, and how to read it."""

    urls: list[str] = field(default_factory=list)
    relations: list[str] = field(default_factory=list)  # of each file
    sources: list[Source] = field(default_factory=list)
    integer_types: set[str] = field(default_factory=set)


def validate(run: Run, spark: Spark, attempt: str) -> Validated:
    config, root = run.config, run.validate.folder
    found = _sniff(run)
    # Great Expectations takes about as long to import as the JVM takes to start.
    with ThreadPoolExecutor(1) as background:
        background.submit(importlib.import_module, "graphmill.ingest.expectations")
        session = spark.session
    from graphmill.ingest.expectations import judge

    sources = _number_lines(session, found.sources)
    rows = scan(session, sources, read_rows, INPUT_ROWS, 4 * session.sparkContext.defaultParallelism)
    judged = query(session, "classify_rows", {"input_rows": rows}, **_id_rules(config, found.integer_types))
    write = partial(sort_rows, root=root, attempt=attempt, relations=config.relations, urls=found.urls)
    results = consume(judged, write, Sorted)

    progress.report(1, "checking expectations")
    counts = _count(config, found, results)
    measures = {relation: measure_rows(counts[relation], config.validation) for relation in config.relations}
    validated = Validated(
        accepted=[part for result in results for part in result.accepted],
        rejected=[part for result in results for part in result.rejected],
        counts=counts,
        integer_types=sorted(found.integer_types),
        checks=judge(measures, root / f"{attempt}/data_docs"),
        data_docs=f"{attempt}/data_docs/index.html",
    )
    _enforce(run, attempt, validated, results)
    return validated


def _sniff(run: Run) -> _Input:
    config = run.config
    found = _Input(integer_types={kind for kind in config.node_types if config.id_type_of(kind) == "int"})
    for number, name in enumerate(config.relations):
        relation = config.edges[name]
        files = [file for partition in run.plan.inputs[name] for file in partition.files]
        with ThreadPoolExecutor(8) as pool:
            plans = list(pool.map(partial(plan_splits, options=relation, columns=relation.columns), files))
        notes = defaultdict(list)
        for file, plan in zip(files, plans, strict=True):
            found.sources += [Source(number, len(found.urls), split) for split in plan.splits]
            found.urls.append(file.url)
            found.relations.append(name)
            for role, kind in (("src", relation.src_type), ("dst", relation.dst_type)):
                if role in plan.integer_roles and config.id_type_of(kind) is None:
                    found.integer_types.add(kind)
            for note in plan.notes:
                notes[note].append(file.url)
        for note, urls in notes.items():
            log.info("%s%s: %s", urls[0], f" and {len(urls) - 1:,} more" * (len(urls) > 1), note)
    return found


def _number_lines(session: SparkSession, sources: list[Source]) -> list[Source]:
    """Tell each later split of a large file how many lines come before it."""
    followed = [index for index in range(len(sources) - 1) if sources[index].file == sources[index + 1].file]
    lines = for_each(session, [sources[index].split for index in followed], count_lines, int)
    numbered = list(sources)
    for index, count in zip(followed, lines, strict=True):
        numbered[index + 1] = replace(sources[index + 1], lines_before=numbered[index].lines_before + count)
    return numbered


def _id_rules(config: Config, integer_types: set[str]) -> dict[str, list[int]]:
    rules: dict[str, list[int]] = defaultdict(list)
    for name in config.relations:
        relation = config.edges[name]
        for role, kind in (("src", relation.src_type), ("dst", relation.dst_type)):
            max_id = config.max_id_of(kind)
            rules[f"{role}_is_integer"].append(kind in integer_types)
            rules[f"{role}_max_id"].append(-1 if max_id is None else max_id)
    return rules


def _count(config: Config, found: _Input, results: list[Sorted]) -> dict[str, RowCounts]:
    reasons: dict[str, Counter[str]] = {relation: Counter() for relation in config.relations}
    for result in results:
        for tally in result.tallies:
            reasons[found.relations[tally.file]][tally.reason or ""] += tally.rows
    return {
        relation: RowCounts(
            read=rows.total(),
            rejected={reason: rows[reason] for reason in sorted(rows) if reason not in ("", *DROP_REASONS)},
            dropped={reason: rows[reason] for reason in DROP_REASONS if rows[reason]},
        )
        for relation, rows in reasons.items()
    }


def _enforce(run: Run, attempt: str, validated: Validated, results: list[Sorted]) -> None:
    config, root = run.config, run.validate.folder
    failed = {(check.relation, check.measure) for check in validated.checks if not check.passed}
    examples = [example for result in results for example in result.examples]
    quarantine = f"All rejected rows: {root / attempt}/rejected/"
    lines = []
    for relation, counts in validated.counts.items():
        if (relation, "rejected_share") in failed:
            lines += explain_rejections(config, relation, counts, examples)
            lines.append("Or allow some bad rows with validation.max_rejected_fraction.")
        elif (relation, "accepted_rows") in failed:
            lines += explain_rejections(config, relation, counts, examples)
            lines += explain_empty(config, relation, counts)
        elif rejected := sum(counts.rejected.values()):
            log.warning(
                '%d of %d rows in relation "%s" were rejected. %s',
                rejected,
                counts.read,
                relation,
                quarantine,
            )
    if failed:
        lines += [quarantine] if validated.rejected else []
        raise InputError("\n".join([*lines, f"Data Docs: {root / validated.data_docs}"]))
