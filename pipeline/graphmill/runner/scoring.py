"""The live version's lists, and the baselines, against a log of what happened later."""

import datetime as dt
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.config.edges import Direction, directions_between
from graphmill.config.schema import Config, Wait
from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.errors import InputError
from graphmill.evaluate.quality import baseline_lists, compare_lists, published_entries, sample_truth
from graphmill.ingest.audit import Audit
from graphmill.ingest.catalogue import by_row
from graphmill.ingest.id_rules import type_rules
from graphmill.ingest.partitions import find_input
from graphmill.ingest.sources import RunInput
from graphmill.ranking.lists.queries import make_queries
from graphmill.ranking.lists.rules import Rules, make_rules
from graphmill.ranking.scorers import Nodes
from graphmill.runtime.arrays import pair_keys, split_keys
from graphmill.store.lists import PublishedLists
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.outputs import Catalogue
from graphmill.store.parts import indices_in, read_table
from graphmill.store.run import Run, home_of
from graphmill.store.versions import Versions


def score_later_log(config: Config, path: str, relation: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the measures of each list that joins the relation's types. The file is read as that relation is."""
    versions = Versions(home_of(config))
    manifest = versions.manifest(versions.live())
    plan = Run.open((versions.home / manifest.run).url).plan
    if not (dataset := Dataset.of_version(versions.home, manifest, plan.config)):
        raise InputError(f"The dataset of version {manifest.version} is gone from {versions.home}/stages. Run again.")
    edges = plan.config.edges
    lists = {
        (model, name): ways
        for model, settings in plan.config.models.items()
        for name, each in settings.topk.items()
        if settings.inputs().data == "edges" and (ways := directions_between(edges, each.from_, each.to))
    }
    joining = dict.fromkeys(way.relation for ways in lists.values() for way in ways)
    if (relation := relation or next((name for name in joining if edges[name].learn), None)) not in joining:
        fix = f"Choose with --relation from: {', '.join(joining)}." if joining else "Add a list under topk, and run."
        raise InputError(f"Version {manifest.version} has no list between the two types of that relation. {fix}")
    rows = _read_log(dataset, plan.date, str(relation), path)
    for (model, name), ways in lists.items():
        for way in (way for way in ways if way.relation == relation):
            yield f"{model}.{name}", _score(dataset, versions, manifest, model, name, rows, way, path)


def _read_log(dataset: Dataset, date: dt.date, name: str, path: str) -> pa.Table:
    relation = dataset.config.edges[name].model_copy(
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
    config = dataset.config.model_copy(update={"edges": {name: relation}, **others})
    source = RunInput(config, date, *find_input(config, date))
    source.integer_types |= {kind.name for kind in dataset.graph.types if kind.integer}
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
    dataset: Dataset,
    versions: Versions,
    manifest: VersionManifest,
    model: str,
    name: str,
    rows: pa.Table,
    way: Direction,
    path: str,
) -> dict[str, Any]:
    settings = dataset.config.models[model].topk[name]
    src, dst, num_targets = settings.from_, settings.to, dataset.counts[settings.to]
    owners, taken = (rows[end].combine_chunks() for end in (("dst", "src") if way.backward else ("src", "dst")))
    sources, targets = dataset.indices(src, owners), dataset.indices(dst, taken)
    targets = np.where(targets < 0, num_targets + indices_in(taken, taken.unique()), targets)  # which no list can hold
    known = np.unique(sources[sources >= 0])
    places, banned = split_keys(make_queries(dataset, settings, Nodes.plain(src, known)).banned)
    pairs = np.setdiff1d(pair_keys(sources, targets)[sources >= 0], pair_keys(known[places], banned))
    if not len(pairs):
        raise InputError(
            f"{path} has no row that list {name} could have held. Of its {len(rows):,} valid rows, "
            f"{(sources >= 0).sum():,} are of a {src} that version {manifest.version} knows.\n"
            f"Give a later log with the columns of edges.{way.relation}. See how it is read: graphmill inspect FILE"
        )
    chosen, truth = sample_truth(pairs, num_targets + len(taken), dataset.seed)
    published = PublishedLists(versions.folder(manifest.version), manifest, model, name)
    lists = {"model": published_entries(dataset, settings, published, chosen)}
    if rules := _stored_rules(dataset, versions.home, manifest, settings):
        lists |= baseline_lists(dataset, settings, rules, make_queries(dataset, settings, Nodes.plain(src, chosen)))
    unknown = len(owners.filter(sources < 0).unique())
    return {"version": manifest.version, "unknown_users": unknown, **compare_lists(lists, truth, num_targets)}


def _stored_rules(dataset: Dataset, home: Location, manifest: VersionManifest, settings: TopK) -> Rules | None:
    """None if they need a catalogue that is gone."""
    by_id = manifest.stage(home, "attributes", Catalogue)  # as format 2 has it
    stage = by_id or manifest.stage(home, "catalogue", Catalogue)
    if settings.columns and not (stage and stage.is_complete()):
        return None

    def read(kind: str) -> pa.Table:
        assert stage
        table = read_table(stage.folder, stage.output.tables[kind])
        return by_row(table, dataset.root, dataset.graph.type_named(kind)) if by_id else table

    return make_rules(settings, read)
