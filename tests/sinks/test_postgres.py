"""The Postgres sink beside standbys, open transactions, limited roles and careless admins."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import psycopg
import pytest
from benchmarks import servers
from benchmarks.serving import publish_lists

from graphmill.errors import GraphmillError, InputError
from sink_readers import Postgres, publish, published, set_sink, sync

pytestmark = pytest.mark.slow

VECTORS = np.random.default_rng(0).normal(size=(2, 1500, 4))


@pytest.fixture
def shop(shops):
    return shops["Postgres"]


def run(shop, statement):
    shop.client.execute(statement.replace("shop.", f"{shop.name}."))


def serve_vectors(project, shop):
    project.configure(models={"main": {"algorithm": "fastrp", "dim": 4, "topk": {"similar": {}}}})
    set_sink(project, shop, vectors=["main.node"])


def plan(shop, query):
    return " ".join(line for (line,) in shop.ask(f"EXPLAIN {query}"))


def test_open_transactions_hold_up_nothing_on_the_primary_or_a_standby(project, shop, tmp_path):
    serve_vectors(project, shop)
    publish(project, 1, VECTORS[0], similar={str(number): ["day 1"] for number in range(3000)})
    sync(project, shop)
    with servers.standby(tmp_path / "standby.log", shop.url.removeprefix("postgresql://")) as address:
        replica, *holders = (Postgres(url, shop.name) for url in (*[f"postgresql://{address}"] * 2, shop.url))
        for holder in holders:
            run(holder, "BEGIN")
            for view in ("current", "main_similar", "main_node_vectors"):
                holder.ask(f"SELECT * FROM shop.{view}")
        run(replica, "SET lock_timeout = '1s'")
        for day in (2, 3):
            version = publish(project, day, VECTORS[day % 2, :50], similar={"7": [f"day {day}"]})
            sync(project, shop)
            run(holders[1], "COMMIT")  # or it would keep vacuum from shortening a file
            run(shop, "VACUUM")  # as autovacuum will, on tables that now end in empty pages
            [(position,)] = shop.ask("SELECT pg_current_wal_flush_lsn()")
            while replica.ask("SELECT pg_last_wal_replay_lsn() < %s", position)[0][0]:
                assert not replica.ask("SELECT FROM pg_locks WHERE NOT granted")
                time.sleep(0.01)
            # A transaction that had been in the way would have been ended by now.
            for reader in (replica, *holders):
                assert (reader.version(), reader.lists()) == (version, {"7": [f"day {day}"]})
        for reader in (replica, *holders):
            reader.client.close()


def test_look_ups_use_indexes_and_a_search_finds_only_whole_answers(project, shop):
    serve_vectors(project, shop)
    for day in (1, 2):
        publish(project, day, VECTORS[day - 1], similar={str(number): ["a"] for number in range(3000)})
        sync(project, shop)
        assert "Index" in plan(shop, "SELECT * FROM shop.main_similar WHERE id = '7'")
        assert "Index Cond: (id = 7)" in plan(shop, "SELECT * FROM shop.main_node_vectors WHERE id = 7")
        search = f"SELECT id FROM shop.main_node_vectors ORDER BY vector <=> '{VECTORS[day - 1, 7].tolist()}' LIMIT 40"
        assert "Order By: (vector <=>" in plan(shop, search)
        found = shop.ask(search)
        assert (found[0], len(found)) == ((7,), 40)


def test_a_session_is_found_by_an_index_whatever_its_length(project, shop):
    long = secrets.token_hex(1500)
    for day in (1, 2):
        ids = [long, *map(str, range(3000))]
        publish(project, day, users=[long, None, *ids[2:]], similar={each: [f"day {day}"] for each in ids})
        sync(project, shop)
    query = f"SELECT neighbors FROM shop.main_similar WHERE id = '{long}' AND \"user\" = '{long}'"
    assert ("Index" in plan(shop, query), shop.ask(query)) == (True, [(["day 2"],)])


def test_grants_and_views_stay_and_a_snapshot_keeps_its_version(project, shop):
    publish_lists(project.home, "2026-03-01", 10)
    sync(project, shop)
    run(shop, "CREATE VIEW shop.mine AS SELECT neighbors[1] AS first FROM shop.main_similar")
    run(shop, "GRANT SELECT ON shop.main_similar TO pg_monitor")
    with psycopg.connect(shop.url) as older:
        older.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        publish_lists(project.home, "2026-03-02", 10)
        sync(project, shop)
        assert older.execute(f"SELECT first FROM {shop.name}.mine").fetchall() == [("node-1",)] * 10
    assert shop.ask("SELECT first FROM shop.mine") == [("node-2",)] * 10
    assert shop.ask("SELECT has_table_privilege('pg_monitor', 'shop.main_similar', 'SELECT')") == [(True,)]


def test_ids_of_another_type_wait_for_transactions_and_keep_the_grants(project, shop, monkeypatch):
    monkeypatch.setattr("graphmill.export.sinks.postgres.SWITCH_SECONDS", 0.2)
    first = publish(project, 1, similar={1: [2]})
    sync(project, shop)
    run(shop, "GRANT SELECT ON shop.main_similar TO PUBLIC")
    publish(project, 2, similar={"a": ["b"]})
    with psycopg.connect(shop.url) as holder:
        holder.execute(f"SELECT FROM {shop.name}.main_similar")
        with pytest.raises(GraphmillError, match="End that transaction"):
            sync(project, shop)
    assert (shop.version(), shop.lists(), shop.leftovers()) == (first, {"1": [2]}, set())
    with psycopg.connect(shop.url) as older:
        older.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        sync(project, shop)
        assert older.execute(f"SELECT id FROM {shop.name}.main_similar").fetchall() == [("a",)]
    assert (shop.lists(), shop.leftovers()) == ({"a": ["b"]}, set())
    assert shop.ask("SELECT has_table_privilege('pg_monitor', 'shop.main_similar', 'SELECT')") == [(True,)]


def test_a_removed_list_is_emptied_at_once_and_dropped_when_it_can_be(project, shop):
    publish(project, 1, similar={"a": ["b"]}, removed={"a": ["b"]})
    sync(project, shop)
    run(shop, "CREATE VIEW shop.mine AS SELECT * FROM shop.main_removed")
    publish(project, 2, similar={"a": ["c"]})
    sync(project, shop)
    assert shop.ask("SELECT * FROM shop.mine") == []
    run(shop, "DROP VIEW shop.mine")
    sync(project, shop)
    assert (shop.ask("SELECT to_regclass('shop.main_removed')"), shop.leftovers()) == ([(None,)], set())


@pytest.mark.parametrize(
    "damage",
    [
        "DROP VIEW shop.main_similar",
        "DROP VIEW shop.current",
        "DROP TABLE shop.{table} CASCADE",
        "TRUNCATE shop.{table}",
        "DROP INDEX shop.{table}_index_0",
        "DELETE FROM shop.main_similar WHERE id = 'node-3'",
    ],
)
def test_sync_mends_what_was_dropped(project, shop, damage):
    version = publish_lists(project.home, "2026-03-01", 10)
    sync(project, shop)
    run(shop, damage.format(table=shop.ask("SELECT tables[1] FROM shop.current")[0][0]))
    assert "10 rows loaded" in sync(project, shop)
    assert (shop.version(), shop.lists(), shop.leftovers()) == (version, published(project), set())
    assert "already" in sync(project, shop)


def test_a_plain_role_with_short_timeouts_loads_vectors_once_an_admin_has_installed_pgvector(
    project, shop, monkeypatch
):
    name, address = shop.name, urlsplit(shop.url)
    run(shop, f"CREATE ROLE {name} LOGIN PASSWORD 'canary'")
    run(shop, f"CREATE DATABASE {name}")
    for limit in ("lock", "statement", "idle_in_transaction_session", "idle_session"):
        run(shop, f"ALTER ROLE {name} SET {limit}_timeout = '500ms'")
    run(shop, f"ALTER ROLE {name} SET default_transaction_isolation = serializable")
    monkeypatch.setenv("WHOLE_URL", f"postgresql://{name}:canary@{address.hostname}:{address.port}/{name}")
    set_sink(project, shop, url="${WHOLE_URL}")
    serve_vectors(project, shop)
    admin = Postgres(address._replace(path=name).geturl(), name)
    with admin.client:
        run(admin, f"CREATE SCHEMA {name} AUTHORIZATION {name}; CREATE PUBLICATION everything FOR ALL TABLES")
        publish(project, 1, VECTORS[0, :5], similar={"a": ["b"]})
        with pytest.raises(InputError, match="Have an admin install it"):
            sync(project, shop)
        run(admin, "CREATE SCHEMA extensions; GRANT USAGE ON SCHEMA extensions TO PUBLIC")
        run(admin, "CREATE EXTENSION vector SCHEMA extensions")
        # As on Azure, only an admin may even try.
        run(admin, "CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END'")
        run(
            admin,
            "CREATE EVENT TRIGGER a ON ddl_command_start WHEN TAG IN ('CREATE EXTENSION') EXECUTE FUNCTION refuse()",
        )
        sync(project, shop)

        publish(project, 2, VECTORS[0, :3], similar={"a": ["c"]})
        monkeypatch.setattr(
            "graphmill.runtime.progress.report", lambda _, note: time.sleep(0.7 * (note == "switching"))
        )
        admin.ask("SELECT pg_advisory_lock(hashtext(%s))", f"graphmill {name}")
        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(sync, project, shop)
            waited = "SELECT FROM pg_locks WHERE waitstart < now() - interval '0.7 s'"
            while not (load.done() or admin.ask(waited)):
                time.sleep(0.05)
            admin.ask("SELECT pg_advisory_unlock_all()")
            assert "4 rows loaded" in load.result()
        assert admin.lists() == {"a": ["c"]}


def test_an_id_that_postgres_cannot_store_has_a_fix(project, shop):
    publish(project, 1, similar={"a\0b": ["c"]})
    with pytest.raises(InputError, match="Correct it in the input"):
        sync(project, shop)


def test_views_on_a_table_for_each_version_are_taken_over_in_place(project, shop):
    version = publish(project, 1, similar={"a": ["new"]})
    run(
        shop,
        f"""
        CREATE SCHEMA {shop.name};
        CREATE TABLE shop._0123abcd_0 (id text PRIMARY KEY, neighbors text[], scores real[], because text[]);
        INSERT INTO shop._0123abcd_0 VALUES ('deleted', '{{old}}');
        CREATE VIEW shop.main_similar AS SELECT * FROM shop._0123abcd_0;
        CREATE VIEW shop.current AS SELECT '{version}' AS version, 'f00' AS signature,
            '{{main_similar}}'::text[] AS views, '{{_0123abcd_0}}'::text[] AS tables;
        CREATE VIEW shop.mine AS SELECT version, id FROM shop.current, shop.main_similar
        """,
    )
    sync(project, shop)
    assert (shop.ask("SELECT * FROM shop.mine"), shop.leftovers()) == ([(version, "a")], set())
