"""Relations whose rows come from a Spark query (`sql:`) rather than from files."""

import datetime as dt

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession, functions, types

from graphmill.config.edges import Relation
from graphmill.errors import InputError, suggest

_INTEGERS = (types.ByteType, types.ShortType, types.IntegerType, types.LongType)
_INSTANTS = (types.TimestampType, types.TimestampNTZType, types.DateType)


def query_rows(
    session: SparkSession, name: str, relation: Relation, date: dt.date | None
) -> tuple[DataFrame, set[str]]:
    """Run the query for one day. Returns its rows as the file reader would give them, and its integer roles."""
    key = f"edges.{name}"
    try:
        frame = session.sql(relation.sql or "", args={"date": date} if date else None)
    except AnalysisException as error:
        raise InputError(f"{key}.sql: {str(error).strip().splitlines()[0]}\nMend the query.") from None
    fields = frame.schema.fields
    frame = frame.toDF(*(f"c{position}" for position in range(len(fields))))  # users' names stay out of the SQL
    columns, integer_roles = [], set()
    for role, wanted in relation.columns.items():
        position = _position(f"{key}.{role}", wanted, [field.name for field in fields])
        kind = fields[position].dataType
        columns.append(_as_read(f"{key}.{role}", role, frame[f"c{position}"], kind).alias(role))
        if isinstance(kind, _INTEGERS):
            integer_roles.add(role)
    return frame.select(*columns), integer_roles


def _position(key: str, wanted: int | str, names: list[str]) -> int:
    if isinstance(wanted, int) and wanted < len(names):
        return wanted
    if (folded := str(wanted).casefold()) in (known := [name.casefold() for name in names]):
        return known.index(folded)
    raise InputError(f'{key}: the query has no column "{wanted}". {suggest(str(wanted), names)}')


def _as_read(key: str, role: str, column: Column, kind: types.DataType) -> Column:
    if role == "time":
        if not isinstance(kind, _INSTANTS):
            raise InputError(f"{key} is {kind.simpleString()}. Make it a timestamp, as with timestamp_seconds().")
        return functions.unix_micros(column.cast("timestamp"))
    if role != "weight" and isinstance(kind, types.FloatType | types.DoubleType):
        raise InputError(f"{key} is {kind.simpleString()}, which rounds large IDs. Select integers or text.")
    return functions.nullif(functions.trim(column.cast("string")), functions.lit(""))
