"""The validate stage: one Spark pass judges every row, and Great Expectations judges the totals."""

import importlib
import logging
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from graphmill import progress
from graphmill.config.edges import Relation
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.features import store_features
from graphmill.ingest.lists import store_lists
from graphmill.ingest.measures import VOLUME, measure_rows
from graphmill.ingest.rows import DROP_REASONS, Sorted, sort_rows
from graphmill.ingest.sources import Input
from graphmill.ingest.verdict import explain_empty, explain_rejections, explain_volume
from graphmill.spark.jobs import consume, query
from graphmill.spark.session import Spark
from graphmill.store.outputs import RowCounts, Validated
from graphmill.store.run import Run
from graphmill.store.stage import StageManifest

log = logging.getLogger(__name__)


def validate(run: Run, spark: Spark, attempt: str) -> Validated:
    config, root, found = run.config, run.validate.folder, Input(run)
    # Great Expectations takes about as long to import as the JVM takes to start.
    with ThreadPoolExecutor(1) as background:
        background.submit(importlib.import_module, "graphmill.ingest.expectations")
        session = spark.session
    from graphmill.ingest.expectations import judge

    rows = found.rows(session)
    judged = query(session, "classify_rows", {"input_rows": rows}, **_id_rules(config, found.integer_types))
    sort = partial(
        sort_rows,
        root=root,
        attempt=attempt,
        relations=list(config.inputs),
        urls=[origin.url for origin in found.origins],
        num_relations=len(config.edges),
        test_files=[origin.number for origin in found.origins if origin.in_test_file],
    )
    results = consume(judged, sort, Sorted)

    progress.report(1, "checking expectations")
    counts = _count(run, found, results)
    measures = {
        name: measure_rows(counts[name], config.validation, run.plan.usual_rows[name], name in config.edges)
        for name in counts
    }
    checks = judge(measures, root / f"{attempt}/data_docs")
    unusual = any(check.measure == VOLUME and not check.passed for check in checks)
    validated = Validated(
        accepted=[part for result in results for part in result.accepted],
        rejected=[part for result in results for part in result.rejected],
        clicks=[part for result in results for part in result.clicks],
        features=store_features(run, session, attempt, found.integer_types),
        counts=counts,
        listed=store_lists(run, session, attempt, "nodes", found.integer_types),
        deleted=store_lists(run, session, attempt, "delete", found.integer_types),
        volume_accepted=run.plan.accept_volume if unusual else None,
        integer_types=sorted(found.integer_types),
        checks=checks,
        data_docs=f"{attempt}/data_docs/index.html",
    )
    _enforce(run, attempt, validated, results)
    return validated


def _id_rules(config: Config, integer_types: set[str]) -> dict[str, list[int]]:
    rules: dict[str, list[int]] = defaultdict(list)
    for each in config.inputs.values():
        ends = (each.src_type, each.dst_type) if isinstance(each, Relation) else (None, each.item_type)
        for role, kind in zip(("src", "dst"), ends, strict=True):
            max_id = config.max_id_of(kind) if kind else None
            rules[f"{role}_is_integer"].append(kind in integer_types)
            rules[f"{role}_max_id"].append(-1 if max_id is None else max_id)
    return rules


def _count(run: Run, found: Input, results: list[Sorted]) -> dict[str, RowCounts]:
    reasons: dict[str, Counter[str]] = {relation: Counter() for relation in run.config.inputs}
    newest = {origin.relation: 0 for origin in found.origins if origin.date == run.plan.date}
    for tally in (tally for result in results for tally in result.tallies):
        origin = found.origins[tally.file]
        reasons[origin.relation][tally.reason or ""] += tally.rows
        if origin.date == run.plan.date:
            newest[origin.relation] += tally.rows
    return {
        relation: RowCounts(
            read=rows.total(),
            newest=newest.get(relation),
            rejected={reason: rows[reason] for reason in sorted(rows) if reason not in ("", *DROP_REASONS)},
            dropped={reason: rows[reason] for reason in DROP_REASONS if rows[reason]},
        )
        for relation, rows in reasons.items()
    }


def _enforce(run: Run, attempt: str, validated: Validated, results: list[Sorted]) -> None:
    config, root = run.config, run.validate.folder
    failed = {(check.subject, check.measure) for check in validated.checks if not check.passed}
    examples = [example for result in results for example in result.examples]
    quarantine = f"All rejected rows: {root / attempt}/rejected/"
    lines = []
    for relation, counts in validated.counts.items():
        if (relation, "rejected_share") in failed:
            lines += explain_rejections(config, relation, counts, examples)
            lines.append("Or allow some bad rows with validation.max_rejected_fraction.")
        elif (relation, "accepted_rows") in failed:
            lines += explain_rejections(config, relation, counts, examples) + explain_empty(config, relation, counts)
        elif rejected := sum(counts.rejected.values()):
            title = config.title_of(relation)
            log.warning("%d of %d rows in %s were rejected. %s", rejected, counts.read, title, quarantine)
        if config.inputs[relation].sql and counts.newest == 0:
            lines.append(f"edges.{relation}.sql gives no rows for {run.plan.date}. Run again once the day has landed.")
        if (relation, VOLUME) in failed and validated.volume_accepted:
            log.warning("%s. Accepted: %s", explain_volume(run, relation, counts)[0], validated.volume_accepted)
        elif (relation, VOLUME) in failed:
            lines += explain_volume(run, relation, counts)
    if lines:
        findings = StageManifest(seconds=0, peak_memory=0, output=validated.model_dump(mode="json"))
        run.stopped_validation_file.write(findings.to_bytes())
        lines += [quarantine] if validated.rejected else []
        raise InputError("\n".join([*lines, f"Data Docs: {root / validated.data_docs}"]))
