"""The run's edges: duplicates merged, and a status on each edge that is excluded. Null status means trained on."""

from collections import Counter
from contextlib import ExitStack
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession

from graphmill.config.schema import Config, for_type
from graphmill.errors import InputError
from graphmill.spark.jobs import collect, persist_to_disk, query, scan_parts
from graphmill.store.run import Run

# Leaves room to add up the weights of a whole graph in a 64-bit float.
MAX_WEIGHT = 1e290
ID_LIST = "type int, id string"
_CUTOFF_SAMPLE = 200_000


def end_types(config: Config) -> dict[str, list[int]]:
    """The statements' parameters that give each relation's types, by number."""
    relations = [config.edges[name] for name in config.relations]
    return {
        "src_type": [config.node_types.index(relation.src_type) for relation in relations],
        "dst_type": [config.node_types.index(relation.dst_type) for relation in relations],
    }


def make_edges(session: SparkSession, run: Run, cleanup: ExitStack) -> DataFrame:
    config, validated, ends = run.config, run.validate.output, end_types(run.config)
    relations = [config.edges[name] for name in config.relations]
    weighted = [relation.is_weighted for relation in relations]

    def step(name: str, views: dict[str, DataFrame], **parameters: Any) -> DataFrame:
        return persist_to_disk(query(session, name, views, **parameters), cleanup)

    schema = "relation int, src string, dst string, weight double, time long"
    edges = step(
        "merge_edges",
        {"accepted_rows": scan_parts(session, run.validate.folder, validated.accepted, schema)},
        symmetric=[relation.symmetric for relation in relations],
        learnt=[relation.learn for relation in relations],
        weighted=weighted,
        any_weighted=any(weighted),
        any_unweighted=not all(weighted),
    )
    if validated.deleted and config.edges:
        deleted = scan_parts(session, run.validate.folder, validated.deleted, ID_LIST)
        edges = step("drop_deleted", {"edges": edges, "deleted": deleted}, **ends)
    if holdout := config.evaluate.holdout:
        paired = {"paired_edges": query(session, "pair_edges", {"edges": edges}, seed=config.seed, **ends)}
        number, every = config.relations.index(holdout), 1 + validated.counts[holdout].accepted // _CUTOFF_SAMPLE
        cutoffs = query(
            session, "holdout_cutoff", paired, relation=number, fraction=config.evaluate.fraction, sample_every=every
        )
        for cutoff in collect(cutoffs):  # none, if the fraction comes to less than one edge
            edges = step("hold_out", paired, relation=number, **cutoff.asDict())
    for name, setting in (("drop_rare_nodes", config.graph.min_degree), ("cap_degrees", config.graph.max_degree)):
        if setting and config.edges:
            edges = step(
                name, {"edges": edges}, limit=[for_type(setting, kind) or 0 for kind in config.node_types], **ends
            )
    return edges


class EdgeCounts(NamedTuple):
    kept: dict[str, int]  # by relation
    statuses: Counter[str]  # of the excluded edges
    max_ids: list[tuple[str, int | None]]  # (type, largest ID) among those that were held out or pruned


def count_edges(session: SparkSession, edges: DataFrame, config: Config) -> EdgeCounts:
    kept, statuses, max_ids = dict.fromkeys(config.relations, 0), Counter[str](), []
    for row in collect(query(session, "count_edges", {"edges": edges})):
        relation = config.relations[row.relation]
        if row.max_weight > MAX_WEIGHT:
            heaviest = edges.where((edges["relation"] == row.relation) & (edges["weight"] > MAX_WEIGHT)).head(1)[0]
            raise InputError(
                f'relation "{relation}": the weights of the edge {heaviest.src!r}, {heaviest.dst!r} add up to '
                f"{heaviest.weight:g}, and past {MAX_WEIGHT:g} sums overflow.\n"
                f"Scale the column in edges.{relation}.weight down."
            )
        if row.status not in (None, "deleted"):
            ends = (config.edges[relation].src_type, row.max_src), (config.edges[relation].dst_type, row.max_dst)
            max_ids += [(kind, None if largest is None else int(largest)) for kind, largest in ends]
        if row.status:
            statuses[row.status] += row.num_edges
        else:
            kept[relation] = row.num_edges
    for relation in (name for name, count in kept.items() if not count and config.edges[name].learn):
        why = ", ".join(f"{count:,} {status}" for status, count in sorted(statuses.items()))
        raise InputError(
            f'relation "{relation}" has no edges left. Taken out of the graph: {why}.\n'
            "Lower graph.min_degree, or check the delete list."
        )
    return EdgeCounts(kept, statuses, max_ids)
