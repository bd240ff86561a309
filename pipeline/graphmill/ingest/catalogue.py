"""The catalogue: the columns of `nodes` that the lists' rules name, and the titles. Needs no Spark."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.files import as_column
from graphmill.config.model import regular_models
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.read.ids import plan_listed, read_listed
from graphmill.store.chunks import read_ids
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.outputs import Catalogue, NodeType
from graphmill.store.parts import indices_in, parquet_bytes
from graphmill.store.records import write_file
from graphmill.store.run import Run


def store_catalogue(run: Run, spark: object, attempt: str) -> Catalogue:
    files = {}
    for kind, table in _readable_catalogue(run).items():
        rows = by_row(table, run.dataset.folder, run.graph.type_named(kind))
        files[kind] = write_file(run.catalogue.folder, f"{attempt}/{kind}.parquet", parquet_bytes(rows))
    return Catalogue(tables=files)


def _readable_catalogue(run: Run) -> dict[str, pa.Table]:
    """A shadow whose columns cannot be read goes without them, and fails its own check."""
    names = list(regular_models(run.config.models))
    tables = catalogue_for(run, names)
    for name, model in run.config.models.items():
        if model.shadow and any(each.columns for each in model.topk.values()):
            with suppress(InputError):
                tables = catalogue_for(run, [*names, name])
                names.append(name)
    return tables


def catalogue_for(run: Run, models: Collection[str]) -> dict[str, pa.Table]:
    """With the titles, and the columns of these models' rules."""
    config = run.config.model_copy(update={"models": {name: run.config.models[name] for name in models}})
    return read_catalogue(config, run.plan.lists, run.validate.output.integer_types)


def by_row(table: pa.Table, root: Location, kind: NodeType) -> pa.Table:
    """From a row for each ID to one for each of a dataset's nodes, which is empty if the table lacks the node."""
    places = indices_in(read_ids(root, kind, np.arange(kind.count)), table["id"])
    return table.drop("id").take(pa.array(places, mask=places < 0))


def read_catalogue(
    config: Config, lists: Mapping[str, list[InputFile]], integer_types: Collection[str]
) -> dict[str, pa.Table]:
    """For each type, one row a node: `id`, and each column as `column <name>`."""
    roles: dict[str, dict[str, str]] = {}  # by type and column: the key that messages call it by
    for kind, listed in config.nodes.items():
        if listed.title:
            roles[kind] = {listed.title: f"nodes.{kind}.title"}
    for name, model in config.models.items():
        for list_name, each in model.topk.items():
            for (kind, column), key in each.columns.items():
                roles.setdefault(kind, {})[column] = f"models.{name}.topk.{list_name}.{key}"
    return {kind: _read(config, kind, lists[f"nodes.{kind}"], roles[kind], kind in integer_types) for kind in roles}


def _read(config: Config, kind: str, files: list[InputFile], roles: dict[str, str], integer: bool) -> pa.Table:
    settings, names = config.nodes[kind], ["id", *(f"column {column}" for column in roles)]
    columns = {"id": settings.id or 0} | {role: as_column(column) for column, role in roles.items()}
    schema = pa.schema((name, pa.string()) for name in names)
    batches = [
        batch.select(list(columns)).rename_columns(names).cast(schema)
        for split in plan_listed(files, settings, columns)
        for batch in read_listed(split, integer)
    ]
    table = pa.Table.from_batches(batches, schema).group_by(names, use_threads=False).aggregate([])
    counts = table["id"].value_counts()
    for twice in counts.filter(pc.greater(counts.field("counts"), 1))[:1].field("values").to_pylist():
        first, second = table.filter(pc.field("id") == twice)[:2].to_pylist()
        name = next(name for name in names if first[name] != second[name])
        raise InputError(
            f'nodes.{kind} ({files[0].url}) has "{twice}" with two values of {name}: {first[name]!r} and '
            f"{second[name]!r}, and a rule or a title needs one.\n"
            f"Keep one row for each {kind}, or pick the rows with nodes.{kind}.where."
        )
    return table


def check_rules(config: Config, tables: Mapping[str, pa.Table]) -> None:
    """A condition that no node meets would publish only empty lists."""
    for name, model in config.models.items():
        for list_name, each in model.topk.items():
            for column, values in each.where.items():
                found = tables[each.to][f"column {column}"].drop_null().unique().sort()
                if not pc.any(pc.is_in(found, pa.array(values))).as_py():
                    raise InputError(
                        f"models.{name}.topk.{list_name}.where: no {each.to} has {' or '.join(map(repr, values))} in "
                        f'the column "{column}", so every list would be empty.\n'
                        f"Its values are compared as text, and include: {', '.join(map(repr, found[:5].to_pylist()))}."
                    )
