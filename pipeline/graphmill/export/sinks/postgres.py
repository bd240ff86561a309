"""The Postgres sink. Readers query views, and one transaction replaces the rows of the tables behind them.

Replacing a view, and dropping or truncating a table, take an ACCESS EXCLUSIVE lock. A standby replays that lock with no
timeout, and all its readers then queue behind one open transaction. So an ordinary load only deletes and adds rows.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Composable, Identifier, Literal
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random

from graphmill.errors import GraphmillError, InputError
from graphmill.export.sinks.delivery import Delivery
from graphmill.export.sinks.postgres_layout import (
    CURRENT,
    TABLE_PATTERN,
    Layout,
    layout_of,
    require_usable,
    rows_of,
    view_name,
)
from graphmill.export.sinks.urls import unreadable_url
from graphmill.runtime import progress

SWITCH_SECONDS = 300
_DEFAULTS = {
    "application_name": "graphmill",
    "client_encoding": "utf8",
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "tcp_user_timeout": 120_000,
}
# A role's limits are meant for look-ups, and would end a load. The keepalives free the lock of a host that is lost.
_SESSION = """
SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;
SET default_transaction_isolation = 'read committed'; SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10;
SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('idle_session_timeout', 'transaction_timeout')
"""
# Readers queue behind a lock that is waited for. This is also below deadlock_timeout, so no reader is chosen to fail.
_BRIEF_WAIT = "SET LOCAL lock_timeout = '100ms'"
# Vacuum takes ACCESS EXCLUSIVE to shorten a file. The next version fills that space anyway.
_STORAGE = "vacuum_truncate = false, toast.vacuum_truncate = false, autovacuum_vacuum_threshold = 0"
_RELATIONS = "SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = {}"
_VIEWS = """
SELECT view_name::text, array_agg(table_name::text ORDER BY table_name) FROM information_schema.view_table_usage
WHERE view_schema = {0} AND table_schema = {0} AND table_name ~ {1} GROUP BY view_name
"""
_READERS = """
SELECT rolname FROM pg_class, aclexplode(relacl) LEFT JOIN pg_roles ON pg_roles.oid = grantee
WHERE pg_class.oid = {}::regclass AND privilege_type = 'SELECT'
"""
_FIND_PGVECTOR = """
SELECT set_config('search_path', extnamespace::regnamespace::text, false) FROM pg_extension WHERE extname = 'vector'
"""
_REFUSALS = (errors.DataError, errors.ProgrammingError, errors.NotSupportedError, errors.ProgramLimitExceeded)
_BAD_ID = "Postgres cannot store one of the IDs. Correct it in the input, and run the date again."
_FIXES: dict[type[psycopg.Error], str] = {
    errors.CharacterNotInRepertoire: _BAD_ID,
    errors.UntranslatableCharacter: "Use a database whose encoding is UTF8.",
    errors.DependentObjectsStillExist: "A column has another type now, so drop your own views on it first.",
    errors.InsufficientPrivilege: "The role must own the pipeline's schema and all in it, or be allowed to create it.",
    errors.ReadOnlySqlTransaction: "Give the URL of the primary, and a role that may write.",
}


@contextmanager
def connect(url: str, name: str) -> Iterator["Postgres"]:
    try:
        with _open(url) as connection:
            connection.execute(_SESSION)
            yield Postgres(connection, name)
    except errors.LockNotAvailable:
        raise GraphmillError(
            f"a view must be redefined, and a transaction has held it for {SWITCH_SECONDS} s. End that transaction."
        ) from None
    except psycopg.Error as error:
        if fix := _FIXES.get(type(error)):
            # A primary that has just become a standby may be replaced by the next try.
            kind = GraphmillError if isinstance(error, errors.ReadOnlySqlTransaction) else InputError
            raise kind(f"{error.diag.message_primary}. {fix}") from None
        raise (InputError if isinstance(error, _REFUSALS) else GraphmillError)(" ".join(str(error).split())) from None


def _open(url: str) -> psycopg.Connection[Any]:
    try:
        settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        return psycopg.connect(**settings, autocommit=True, prepare_threshold=None)
    except (psycopg.Error, ValueError) as error:
        # libpq reports an option's bad value as a failure to connect.
        if isinstance(error, psycopg.OperationalError) and not re.search(r"invalid \S+ value", str(error)):
            raise
        known = [each.keyword.decode() for each in psycopg.pq.Conninfo.get_defaults()]
        raise unreadable_url(url, "libpq", known, "postgresql://app:${PASSWORD}@db/shop") from None


class Postgres:
    def __init__(self, connection: psycopg.Connection[Any], schema: str) -> None:
        self._connection, self._schema = connection, schema

    def lock(self) -> None:
        self._run("SELECT pg_advisory_lock(hashtext({}))", Literal(f"graphmill {self._schema}"))

    def serving(self) -> tuple[str, str] | None:
        return self._row("version, signature", CURRENT.view)

    def owner(self) -> str | None:
        return row[0] if (row := self._row("owner", CURRENT.tables[0])) else None

    def serve(self, delivery: Delivery, owner: str) -> int | None:
        require_usable([self._schema])
        require_usable([view_name(each) for each in delivery.tables])
        layouts = [layout_of(delivery, each) for each in delivery.tables]
        if self._is_whole(delivery.signature, layouts):
            self._run("UPDATE {0} SET owner = {1} WHERE owner <> {1}", self._named(CURRENT.tables[0]), Literal(owner))
            return None
        if any(each.kind == "vectors" for each in delivery.tables):
            self._use_pgvector()
        everything = [*layouts, CURRENT]
        views, tables = [each.view for each in layouts], [name for each in everything for name in each.tables]
        for name in self._relations().intersection(tables):
            self._run("VACUUM {}", self._named(name))  # so that a table holds two versions, even with no autovacuum
        with self._connection.transaction():
            # IF NOT EXISTS alone would need the right to create schemas.
            if not self._run("SELECT FROM pg_namespace WHERE nspname = {}", Literal(self._schema)).rowcount:
                self._run("CREATE SCHEMA {}", Identifier(self._schema))
            rows = 0
            for table, layout in zip(delivery.tables, layouts, strict=True):
                rows += self._replace_rows(layout, rows_of(delivery.batches(table), layout))
            self._replace_rows(CURRENT, [(delivery.version, delivery.signature, views, tables, rows, owner)])
            progress.report(1, "switching")
            self._update_views(everything)
        return rows

    def clear_away(self, delivery: Delivery) -> None:
        """A view that is in use stays until a later sync. It is empty."""
        for view in self._views().keys() - {CURRENT.view, *map(view_name, delivery.wanted)}:
            with suppress(errors.LockNotAvailable, errors.DependentObjectsStillExist), self._connection.transaction():
                self._run(f"{_BRIEF_WAIT}; DROP VIEW {{}}", self._named(view))
        tables = {each for each in self._relations() if re.match(TABLE_PATTERN, each)}
        for table in tables.difference(*self._views().values()):
            with suppress(errors.LockNotAvailable), self._connection.transaction():
                # No reader can come to it now. This outwaits autovacuum, but not a backup.
                self._run("SET LOCAL lock_timeout = '5s'; DROP TABLE {}", self._named(table))

    def _is_whole(self, signature: str, layouts: list[Layout]) -> bool:
        relations, views = self._relations(), self._views()
        for layout in [*layouts, CURRENT]:
            indexes = {index for table in layout.tables for index in layout.indexes_of(table)}
            if views.get(layout.view) != layout.tables or not indexes <= relations:
                return False
        if not (state := self._row("signature, rows", CURRENT.view)) or state[0] != signature:
            return False
        counts = (self._run("SELECT count(*) FROM {}", self._named(each.view)).fetchall()[0][0] for each in layouts)
        return bool(sum(counts) == state[1])

    def _use_pgvector(self) -> None:
        """Azure refuses even CREATE EXTENSION IF NOT EXISTS to a role that is no admin. It may be in any schema."""
        if self._run(_FIND_PGVECTOR).rowcount:
            return
        try:
            self._run("CREATE EXTENSION vector")
        except (errors.InsufficientPrivilege, errors.FeatureNotSupported, errors.UndefinedFile) as error:
            raise InputError(
                f"vectors need pgvector: {error.diag.message_primary}. "
                "Have an admin install it, and run this in the sink's database: CREATE EXTENSION vector"
            ) from None

    def _replace_rows(self, layout: Layout, rows: Iterable[tuple[Any, ...]]) -> int:
        existing = self._relations()
        definitions = ", ".join(f'"{column}" {kind}' for column, kind in layout.columns.items())
        for table in set(layout.tables) - existing:
            self._run(f"CREATE TABLE {{}} ({definitions}) WITH ({_STORAGE})", self._named(table))
            # Without it, a publication FOR ALL TABLES forbids deleting.
            self._run("ALTER TABLE {} REPLICA IDENTITY FULL", self._named(table))
        deleted = {table: self._run("DELETE FROM {}", self._named(table)).rowcount for table in layout.tables}
        target = min(layout.tables, key=deleted.__getitem__)  # of two, the one that is not being read
        # Frozen rows are visible to every snapshot. Otherwise an older transaction would find a new table empty.
        options = "FORMAT binary" if target in existing else "FORMAT binary, FREEZE"
        cursor = self._connection.cursor()
        with cursor.copy(SQL(f"COPY {{}} FROM STDIN ({options})").format(self._named(target))) as copy:
            copy.set_types(["bytea" if column == "vector" else kind for column, kind in layout.columns.items()])
            for row in rows:
                copy.write_row(row)
        for table in layout.tables:
            for index, definition in layout.indexes_of(table).items():
                if index not in existing:
                    self._run(f"CREATE INDEX {{}} ON {{}} USING {definition}", Identifier(index), self._named(table))
        self._run("ANALYZE {}", self._named(target))
        return cursor.rowcount

    def _update_views(self, layouts: list[Layout]) -> None:
        """Empty those that the version has nothing for, and define those that are new or have another layout."""
        views = self._views()
        for view in views.keys() - {each.view for each in layouts}:
            for table in views[view]:
                self._run("DELETE FROM {}", self._named(table))
        busy = retry_if_exception_type(errors.LockNotAvailable)
        retrying = Retrying(stop=stop_after_delay(SWITCH_SECONDS), wait=wait_random(0, 1), retry=busy, reraise=True)
        retrying(self._define_views, [each for each in layouts if views.get(each.view) != each.tables])

    def _define_views(self, layouts: list[Layout]) -> None:
        with self._connection.transaction():
            self._run(_BRIEF_WAIT)
            for layout in layouts:
                selects = (SQL("SELECT * FROM {}").format(self._named(table)) for table in layout.tables)
                view, query = self._named(layout.view), SQL(" UNION ALL ").join(selects)
                try:
                    with self._connection.transaction():
                        self._run("CREATE OR REPLACE VIEW {} AS {}", view, query)
                except errors.InvalidTableDefinition:  # the IDs or the vectors have another type now
                    self._recreate(view, query)

    def _recreate(self, view: Identifier, query: Composable) -> None:
        readers = self._run(_READERS, Literal(view.as_string())).fetchall()
        self._run("DROP VIEW {}", view)
        self._run("CREATE VIEW {} AS {}", view, query)
        for (role,) in readers:
            self._run("GRANT SELECT ON {} TO {}", view, Identifier(role or "public"))

    def _relations(self) -> set[str]:
        """The names of the schema's tables, views and indexes."""
        return {name for (name,) in self._run(_RELATIONS, Literal(self._schema))}

    def _views(self) -> dict[str, list[str]]:
        """graphmill's views, with the tables that each reads."""
        return dict(self._run(_VIEWS, Literal(self._schema), Literal(TABLE_PATTERN)).fetchall())

    def _row(self, columns: str, relation: str) -> tuple[Any, ...] | None:
        if relation not in self._relations():
            return None
        return self._run(f"SELECT {columns} FROM {{}}", self._named(relation)).fetchone()

    def _named(self, name: str) -> Identifier:
        return Identifier(self._schema, name)

    def _run(self, statement: str, *parts: Composable) -> psycopg.Cursor[Any]:
        return self._connection.execute(SQL(statement).format(*parts))
