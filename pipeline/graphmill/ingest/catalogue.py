"""The catalogue: the columns of `nodes` that the lists' rules name, and the titles. Needs no Spark."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.conditions import Condition, Where
from graphmill.config.files import as_column
from graphmill.config.lists import NodeList
from graphmill.config.model import regular_models
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.read.conditions import CellTest, Verdicts
from graphmill.ingest.read.ids import plan_listed, read_listed
from graphmill.ingest.read.roles import is_tested
from graphmill.ingest.read.splits import rule_cells
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import read_ids
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.outputs import Catalogue, NodeType
from graphmill.store.parts import indices_in, parquet_bytes
from graphmill.store.records import write_file
from graphmill.store.run import Run

_BETWEEN = "\x1f"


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
    """For each type, one row a node: `id`, its `line`, and each column as `column <name>`, of text or of lists."""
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
    tables, bags = [pa.schema([*((name, pa.string()) for name in names), ("line", pa.int64())]).empty_table()], set()
    for split in plan_listed(files, settings, columns):
        if not (batches := list(read_listed(split, integer))):
            continue
        rows, read = pa.concat_batches(batches), {}
        for column, role in zip(roles, split.roles[1:], strict=True):
            cells = rows[role.name]
            if is_tested(role.name):
                cells = rule_cells(split, role, cells, settings.is_bag(column))
            if pa.types.is_nested(cells.type):  # Arrow groups no lists, so they are text until the end
                bags.add(f"column {column}")
                cells = pa.array(
                    [_BETWEEN.join(filter(None, each or ())) or None for each in cells.to_pylist()], pa.string()
                )
            read[f"column {column}"] = cells
        tables.append(pa.table({"id": rows["id"], **read, "line": rows["line"]}).cast(tables[0].schema))
    table = pa.concat_tables(tables).group_by(names, use_threads=False).aggregate([("line", "min")])
    _require_one_row_each(table.select(names), kind, files)
    cells_of = {name: pc.split_pattern(table[name], _BETWEEN) if name in bags else table[name] for name in names}
    return pa.table(cells_of | {"line": table["line_min"]})


def _require_one_row_each(table: pa.Table, kind: str, files: list[InputFile]) -> None:
    counts = table["id"].value_counts()
    for twice in counts.filter(pc.greater(counts.field("counts"), 1))[:1].field("values").to_pylist():
        first, second = table.filter(pc.field("id") == twice)[:2].to_pylist()
        name = next(name for name in first if first[name] != second[name])
        raise InputError(
            f'nodes.{kind} ({files[0].url}) has "{twice}" with two values of {name}: {first[name]!r} and '
            f"{second[name]!r}, and a rule or a title needs one.\n"
            f"Keep one row for each {kind}, or pick the rows with nodes.{kind}.where."
        )


def apply_condition(table: pa.Table, settings: NodeList, column: str, condition: Condition) -> Verdicts:
    """For each row of a type's catalogue."""
    cells = table[f"column {column}"].combine_chunks()
    lines = table["line"].combine_chunks() if "line" in table.column_names else pa.nulls(len(table))  # as in format 2
    return CellTest.of(condition, settings, cells).apply(cells, ", ".join(settings.path), lines)


def rows_meeting(table: pa.Table, settings: NodeList, where: Where) -> Array:
    met: Array = np.all([apply_condition(table, settings, *each).met for each in where.items()], 0)
    return met
