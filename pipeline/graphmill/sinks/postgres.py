"""The Postgres sink. Readers query views, which one transaction points at freshly copied tables.

The views stay, and with them their grants and the users' own views on top.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import pyarrow as pa
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Composable, Identifier, Literal
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random

from graphmill.errors import GraphmillError, InputError
from graphmill.runtime import progress
from graphmill.sinks.delivery import Delivery, Table
from graphmill.store.parts import as_matrix
from graphmill.store.stage import new_attempt

_DEFAULTS = {"application_name": "graphmill", "connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 120_000}
_NAME_BYTES = 63
_INDEXED_DIM = 2000  # pgvector's limit for HNSW
SWITCH_SECONDS = 300
# Readers queue behind a lock that is waited for. This is also below deadlock_timeout, so no reader is chosen to fail.
_LOCK_TIMEOUT = "SET LOCAL lock_timeout = '100ms'"
_READERS = """
SELECT rolname FROM pg_class, aclexplode(relacl) LEFT JOIN pg_roles ON pg_roles.oid = grantee
WHERE pg_class.oid = {}::regclass AND privilege_type = 'SELECT'
"""
_REFUSALS = (errors.DataError, errors.ProgrammingError, errors.NotSupportedError, errors.IntegrityError)


@contextmanager
def connect(url: str, name: str) -> Iterator["Postgres"]:
    try:
        settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
    except psycopg.Error:  # its message quotes the URL
        raise InputError("libpq cannot read its URL. Write it like postgresql://app:${PASSWORD}@db/shop.") from None
    try:
        with psycopg.connect(**settings, autocommit=True, prepare_threshold=None) as connection:
            yield Postgres(connection, name)
    except errors.LockNotAvailable:
        raise GraphmillError(
            f"a transaction has held its views for {SWITCH_SECONDS} s. End that transaction."
        ) from None
    except psycopg.Error as error:
        is_refusal = isinstance(error, (*_REFUSALS, errors.DependentObjectsStillExist, errors.ProgramLimitExceeded))
        raise (InputError if is_refusal else GraphmillError)(" ".join(str(error).split())) from None


def _view_name(table: Table) -> str:
    return f"{table.model}_{table.name}{'' if table.kind == 'list' else f'_{table.kind}'}"


class Postgres:
    def __init__(self, connection: psycopg.Connection[Any], schema: str) -> None:
        self._connection, self._schema = connection, schema

    def lock(self) -> None:
        self._run("SELECT pg_advisory_lock(hashtext({}))", Literal(f"graphmill {self._schema}"))

    def serving(self) -> tuple[str, str] | None:
        return (state[0], state[1]) if (state := self._state()) else None

    def serve(self, delivery: Delivery) -> None:
        if (state := self._state()) and state[1] == delivery.signature:
            return
        views, attempt = [_view_name(each) for each in delivery.tables], new_attempt()
        _require_usable([self._schema], views)
        tables = [f"_{attempt}_{number}" for number in range(len(views))]
        with self._connection.transaction():
            self._run("SET LOCAL statement_timeout = 0")
            # IF NOT EXISTS alone would need the right to create schemas.
            if not self._run("SELECT FROM pg_namespace WHERE nspname = {}", Literal(self._schema)).rowcount:
                self._run("CREATE SCHEMA {}", Identifier(self._schema))
            for table, name in zip(delivery.tables, tables, strict=True):
                self._load(delivery, table, self._named(name))
            progress.report(1, "switching")
            queries: dict[str, Composable] = {
                view: SQL("SELECT * FROM {}").format(self._named(table))
                for view, table in zip(views, tables, strict=True)
            }
            queries["current"] = SQL(
                "SELECT {} AS version, {} AS signature, {}::text[] AS views, {}::text[] AS tables"
            ).format(delivery.version, delivery.signature, views, tables)
            busy = retry_if_exception_type(errors.LockNotAvailable)
            retrying = Retrying(stop=stop_after_delay(SWITCH_SECONDS), wait=wait_random(0, 1), retry=busy, reraise=True)
            retrying(self._switch, queries, *(state[2:] if state else ([], [])))

    def _state(self) -> tuple[Any, ...] | None:
        found = "SELECT FROM pg_views WHERE schemaname = {} AND viewname = 'current'"
        if not self._run(found, Literal(self._schema)).rowcount:
            return None
        return self._run("SELECT version, signature, views, tables FROM {}", self._named("current")).fetchone()

    def _load(self, delivery: Delivery, table: Table, name: Identifier) -> None:
        columns = _columns(table, delivery.schema(table))
        if table.kind == "vectors":
            self._run("CREATE EXTENSION IF NOT EXISTS vector")
        definitions = ", ".join(f'"{column}" {kind}' for column, kind in columns.items())
        self._run(f"CREATE TABLE {{}} ({definitions})", name)
        # Frozen rows are visible to every snapshot. Otherwise an older transaction would find the table empty.
        statement = SQL("COPY {} FROM STDIN (FORMAT binary, FREEZE)").format(name)
        with self._connection.cursor().copy(statement) as copy:
            copy.set_types(["bytea" if column == "vector" else kind for column, kind in columns.items()])
            for batch in delivery.batches(table):
                for row in zip(*(_values(batch, column) for column in columns), strict=True):
                    copy.write_row(row)
        if "user" in columns:  # which is null for a session without one
            self._run('CREATE INDEX ON {} (id, "user")', name)
        elif "id" in columns:
            self._run("ALTER TABLE {} ADD PRIMARY KEY (id)", name)
        if table.kind == "vectors" and (model := delivery.models[table.model]).dim <= _INDEXED_DIM:
            operators = {"cosine": "vector_cosine_ops", "dot": "vector_ip_ops"}[model.metric]
            self._run(f"CREATE INDEX ON {{}} USING hnsw (vector {operators})", name)
        self._run("ANALYZE {}", name)

    def _switch(self, queries: dict[str, Composable], old_views: list[str], old_tables: list[str]) -> None:
        with self._connection.transaction():
            self._run(_LOCK_TIMEOUT)
            for view, query in queries.items():
                try:
                    with self._connection.transaction():
                        self._run("CREATE OR REPLACE VIEW {} AS {}", self._named(view), query)
                except errors.InvalidTableDefinition:  # the IDs or the vectors have another type now
                    self._recreate(view, query)
            for view in sorted(set(old_views) - set(queries)):
                self._run("DROP VIEW IF EXISTS {}", self._named(view))
            for table in old_tables:
                self._run("DROP TABLE IF EXISTS {}", self._named(table))

    def _recreate(self, view: str, query: Composable) -> None:
        name = self._named(view)
        readers = self._run(_READERS, Literal(name.as_string())).fetchall()
        self._run("DROP VIEW {}", name)
        self._run("CREATE VIEW {} AS {}", name, query)
        for (role,) in readers:
            self._run("GRANT SELECT ON {} TO {}", name, Identifier(role or "public"))

    def _named(self, name: str) -> Identifier:
        return Identifier(self._schema, name)

    def _run(self, statement: str, *parts: Composable) -> psycopg.Cursor[Any]:
        return self._connection.execute(SQL(statement).format(*parts))


def _require_usable(*groups: list[str]) -> None:
    for name, count in (each for names in groups for each in Counter(names).items()):
        if count > 1 or len(name) > _NAME_BYTES:
            why = (
                "would be the name of two views" if count > 1 else f"is longer than Postgres's {_NAME_BYTES} characters"
            )
            raise InputError(f'"{name}" {why}. Rename the pipeline, the model or the list.')


def _columns(table: Table, schema: pa.Schema) -> dict[str, str]:
    def of(kind: pa.DataType) -> str:
        return "bigint" if pa.types.is_integer(kind) else "text"

    key = {name: of(schema.field(name).type) for name in ("id", "user") if name in schema.names}
    if table.kind == "vectors":
        return key | {"vector": f"vector({schema.field('vector').type.list_size})"}
    ids = f"{of(schema.field('neighbors').type.value_type)}[]"
    return key | {"neighbors": ids, "scores": "real[]", "because": ids}


def _values(batch: pa.RecordBatch, column: str) -> list[Any]:
    if column == "vector":  # in pgvector's binary form
        vectors = as_matrix(pa.chunked_array([batch[column]])).astype(">f4")
        return [struct.pack(">hh", len(each), 0) + each.tobytes() for each in vectors]
    return list(batch[column].to_pylist()) if column in batch.schema.names else [None] * len(batch)
