"""The live version's lists, and the baselines, against a log of what happened later."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.config.edges import Direction, directions_between
from graphmill.config.schema import Config, Wait
from graphmill.errors import InputError
from graphmill.evaluate.quality import baseline_lists, compare_lists, published_entries, sample_truth
from graphmill.ingest.audit import Audit
from graphmill.ingest.id_rules import type_rules
from graphmill.ingest.partitions import find_input
from graphmill.ingest.sources import RunInput
from graphmill.ranking.lists.queries import make_queries
from graphmill.ranking.lists.rules import read_rules
from graphmill.ranking.scorers import Nodes
from graphmill.store.chunks import find_indices
from graphmill.store.manifest import VersionManifest
from graphmill.store.parts import indices_in
from graphmill.store.run import Run, home_of
from graphmill.store.versions import Versions


def score_later_log(config: Config, path: str, relation: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the measures of each list that joins the relation's types. The file is read as that relation is."""
    versions = Versions(home_of(config))
    manifest = versions.manifest(versions.live())
    run = Run.open((versions.home / manifest.run).url).final
    edges = run.config.edges
    lists = {
        (model, name): ways
        for model, settings in run.config.models.items()
        for name, each in settings.topk.items()
        if settings.inputs().data == "edges" and (ways := directions_between(edges, each.from_, each.to))
    }
    joining = dict.fromkeys(way.relation for ways in lists.values() for way in ways)
    if (relation := relation or next((name for name in joining if edges[name].learn), None)) not in joining:
        fix = f"Choose with --relation from: {', '.join(joining)}." if joining else "Add a list under topk, and run."
        raise InputError(f"Version {manifest.version} has no list between the two types of that relation. {fix}")
    rows = _read_log(run, str(relation), path)
    for (model, name), ways in lists.items():
        for way in (way for way in ways if way.relation == relation):
            yield f"{model}.{name}", _score(run, manifest, model, name, rows, way, path)


def _read_log(run: Run, name: str, path: str) -> pa.Table:
    relation = run.config.edges[name].model_copy(
        update={"path": [path], "sql": None, "half_life_days": None, "time": None}
    )
    others: dict[str, Any] = {
        "sessions": None,
        "labels": None,
        "features": {},
        "nodes": {},
        "delete": {},
        "wait": Wait(),
    }
    config = run.config.model_copy(update={"edges": {name: relation}, **others})
    source = RunInput(config, run.plan.date, *find_input(config, run.plan.date))
    source.integer_types |= {kind.name for kind in run.graph.output.types if kind.integer}
    audit, rules, batches = Audit(), type_rules(source), []
    as_text = pa.schema({"src": pa.string(), "dst": pa.string()})
    for split in source.sources:
        for batch in split.read(source.integer_types):
            batch = audit.apply_rules(split.origin, batch, rules)
            ends = batch.select(["src", "dst"]).filter(batch["reason"].is_null()).cast(as_text)
            for end, kind in (("src", relation.src_type), ("dst", relation.dst_type)):
                ends = ends.filter(indices_in(ends[end], rules[kind].deleted.ids) < 0)  # no list may hold them
            batches.append(ends)
            batches += [ends.select(["dst", "src"]).rename_columns(["src", "dst"])] * relation.symmetric
    return pa.Table.from_batches(batches, as_text)


def _score(
    run: Run, manifest: VersionManifest, model: str, name: str, rows: pa.Table, way: Direction, path: str
) -> dict[str, Any]:
    settings, graph = run.config.models[model].topk[name], run.graph.output
    src, dst = graph.type_named(settings.from_), graph.type_named(settings.to)
    owners, taken = (rows[end].combine_chunks() for end in (("dst", "src") if way.backward else ("src", "dst")))
    sources, targets = find_indices(run.graph.folder, src, owners), find_indices(run.graph.folder, dst, taken)
    targets = np.where(targets < 0, dst.count + indices_in(taken, taken.unique()), targets)  # which no list can hold
    pairs, known = np.unique((sources << 32 | targets)[sources >= 0]), np.unique(sources[sources >= 0])
    banned = make_queries(run, settings, Nodes.plain(src.name, known)).banned
    if not len(pairs := np.setdiff1d(pairs, known[banned >> 32] << 32 | banned & (2**32 - 1))):
        raise InputError(
            f"{path} has no row that list {name} could have held. Of its {len(rows):,} valid rows, "
            f"{(sources >= 0).sum():,} are of a {src.name} that version {manifest.version} knows.\n"
            f"Give a later log with the columns of edges.{way.relation}. See how it is read: graphmill inspect FILE"
        )
    chosen, truth = sample_truth(pairs, dst.count + len(taken), run.config.seed)
    lists = {"model": published_entries(run, manifest, model, name, chosen)}
    if run.validate.is_complete():  # retention clears it once another version has been live
        queries = make_queries(run, settings, Nodes.plain(src.name, chosen))
        lists |= baseline_lists(run, settings, read_rules(run, settings), queries)
    unknown = len(owners.filter(sources < 0).unique())
    return {"version": manifest.version, "unknown_users": unknown, **compare_lists(lists, truth, dst.count)}
