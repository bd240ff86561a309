"""Relations whose rows come from a Spark query (`sql:`) rather than from files."""

import datetime as dt
import re

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession, functions, types

from graphmill.config.edges import Relation
from graphmill.errors import GraphmillError, InputError, suggest

_INTEGERS = (types.ByteType, types.ShortType, types.IntegerType, types.LongType)
_INSTANTS = (types.TimestampType, types.TimestampNTZType, types.DateType)
_CATALOG = "spark.sql.catalogImplementation"
_NO_CLASS = re.compile(r"No suitable driver|ClassNotFoundException: \S+")
# Spark reports a server that is down as it does a mistake in the query.
_NO_SERVER = re.compile(r"Unable to instantiate \S+MetaStoreClient|TTransportException|FAILED_JDBC|SQL\w*Exception")


def query_rows(
    session: SparkSession, name: str, relation: Relation, date: dt.date | None
) -> tuple[DataFrame, set[str]]:
    """Run the query for one day. Returns its rows as the file reader would give them, and its integer roles."""
    key = f"edges.{name}"
    try:
        frame = session.sql(relation.sql or "", args={"date": date} if date else None)
    except (AnalysisException, Py4JJavaError) as error:
        raise _translate_error(session, f"{key}.sql", error) from None
    fields = frame.schema.fields
    frame = frame.toDF(*(f"c{position}" for position in range(len(fields))))  # users' names stay out of the SQL
    columns, integer_roles = [], set()
    for role, wanted in relation.columns.items():
        position = _position(f"{key}.{role}", wanted, [field.name for field in fields])
        kind = fields[position].dataType
        columns.append(_cast_like_reader(f"{key}.{role}", role, frame[f"c{position}"], kind).alias(role))
        if isinstance(kind, _INTEGERS):
            integer_roles.add(role)
    return frame.select(*columns), integer_roles


def _translate_error(session: SparkSession, key: str, error: Exception) -> Exception:
    text = error.java_exception.toString() if isinstance(error, Py4JJavaError) else str(error)
    message = f"{key}: {text.strip().splitlines()[0]}"
    if missing := _NO_CLASS.search(str(error)):
        return InputError(
            f"{key}: Spark lacks a class that the query needs ({missing[0]}).\n"
            "Under spark.conf, add its jar to spark.jars. A JDBC catalog also needs spark.sql.catalog.NAME.driver."
        )
    if _NO_SERVER.search(message):
        return GraphmillError(
            f"{message}\nCheck that the metastore or the database is up, and its address and password under "
            "spark.conf. Then run again."
        )
    if not isinstance(error, AnalysisException):
        return error
    fix = "Fix the query."
    if "REQUIRES_SINGLE_PART_NAMESPACE" in message:
        fix = "A name of three parts begins with a catalog. Declare that under spark.conf, as spark.sql.catalog.NAME."
    elif "TABLE_OR_VIEW_NOT_FOUND" in message and session.conf.get(_CATALOG) != "hive":
        fix = (
            "Spark's own catalog is in memory, and starts empty. "
            f"For a Hive table, set {_CATALOG}: hive under spark.conf. Otherwise fix the name."
        )
    return InputError(f"{message}\n{fix}")


def _position(key: str, wanted: int | str, names: list[str]) -> int:
    if isinstance(wanted, int) and wanted < len(names):
        return wanted
    if (folded := str(wanted).casefold()) in (known := [name.casefold() for name in names]):
        return known.index(folded)
    raise InputError(f'{key}: the query has no column "{wanted}". {suggest(str(wanted), names)}')


def _cast_like_reader(key: str, role: str, column: Column, kind: types.DataType) -> Column:
    if role == "time":
        if not isinstance(kind, _INSTANTS):
            raise InputError(f"{key} is {kind.simpleString()}. Make it a timestamp, as with timestamp_seconds().")
        return functions.unix_micros(column.cast("timestamp"))
    if role != "weight" and isinstance(kind, types.FloatType | types.DoubleType):
        raise InputError(f"{key} is {kind.simpleString()}, which rounds large IDs. Select integers or text.")
    return functions.nullif(functions.trim(column.cast("string")), functions.lit(""))
