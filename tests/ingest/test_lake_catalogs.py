"""Iceberg tables by their catalogs: pyiceberg's own on SQLite, and stand-ins for REST, Glue and Hive on loopback."""

import datetime as dt
import http.server
import json
import socket
import threading
from pathlib import Path

import pyarrow as pa
import pytest
from fsspec.implementations.local import LocalFileSystem
from hive_metastore import ThriftHiveMetastore, ttypes
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import IdentityTransform
from sqlalchemy.orm import Session
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport import TSocket, TTransport
from typer.testing import CliRunner

from graphmill.cli.main import app
from graphmill.config.files import FileOptions
from graphmill.config.loader import load_config
from graphmill.errors import InputError
from graphmill.ingest.partitions import missing_inputs
from graphmill.ingest.read import Lister, describe, list_files
from graphmill.ingest.read.lake import iceberg_catalog
from graphmill.store import retries
from graphmill.store.location import Location
from lakes import clicks, read, read_files
from project import DATE, nodes_of
from s3_server import free_ports

CLICKS = "iceberg://lake/shop.clicks"
ENDS = {"src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
CANARY = "c4nary-0f-the-catalog"


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setenv("PYICEBERG_HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv(retries.RETRY_VARIABLE, "0")

    def write(**properties):
        lines = "".join(f"    {key}: {value}\n" for key, value in properties.items())
        (tmp_path / ".pyiceberg.yaml").write_text(f"catalog:\n  lake:\n{lines}")

    return write


@pytest.fixture
def catalog(tmp_path, configure):
    uri = f"sqlite:///{tmp_path}/catalog.db"
    configure(uri=uri, token=CANARY)
    with SqlCatalog("lake", uri=uri, warehouse=f"file://{tmp_path}/warehouse") as catalog:
        catalog.create_namespace("shop")
        yield catalog


def create(catalog, name, *rows, **settings):
    table = catalog.create_table(f"shop.{name}", rows[0].schema, **settings)
    with table.update_spec() as spec:
        spec.add_field("dt", IdentityTransform(), "dt")
    table.append(pa.concat_tables(rows))
    return table


@pytest.fixture
def table(catalog):
    table = create(catalog, "clicks", clicks("old", "2026-03-04"), clicks("ann gone"))
    table.delete("user = 'gone'")
    return table


def test_a_write_whose_commit_failed_is_not_read(table, monkeypatch):
    def die(_):
        raise SystemExit

    metadata = Path(table.location().removeprefix("file://"), "metadata")
    with monkeypatch.context() as writer:
        writer.setattr(Session, "commit", die)
        with pytest.raises(SystemExit):
            table.append(clicks("failed"))
    assert "failed" in read(max(metadata.glob("*.metadata.json")))
    assert read(CLICKS) == ["ann", "old"]
    with pytest.raises(InputError, match=r"only its catalog knows.*\n.*iceberg://.*version-hint.text"):
        read(table.location())


def test_paths_into_a_table_whose_files_are_elsewhere(catalog, tmp_path):
    places = {"write.metadata.path": f"{tmp_path}/meta", "write.data.path": f"{tmp_path}/files"}
    create(catalog, "clicks", clicks("old", "2026-03-04"), clicks("ann"), properties=places)
    expected = {
        **dict.fromkeys(["", "/", "/*", "/dt=[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"], ("ann", "old")),
        **dict.fromkeys([f"/dt={DATE}", f"/data/dt={DATE}/*.parquet", "/dt=2026-03-?5"], ("ann",)),
        **dict.fromkeys(["/dt=2026-03-06", "/notes.csv"], ()),
    }
    assert {inner: tuple(read(CLICKS + inner)) for inner in expected} == expected


def test_nothing_is_listed_as_on_s3_tables(table, monkeypatch):
    monkeypatch.setattr(LocalFileSystem, "ls", lambda *_, **__: pytest.fail("a folder was listed"))
    assert read(f"{CLICKS}/dt={DATE}") == read(f"{table.metadata_location}/dt={DATE}") == ["ann"]


def test_a_file_that_cannot_be_opened_tells_whose_credentials_count(table):
    Location(table.metadata_location).delete()
    with pytest.raises(InputError, match=r"metadata.json: cannot be opened.*\n.*not with those of the catalog"):
        read(CLICKS)


def test_variables_configure_a_catalog_too(table, tmp_path, monkeypatch):
    (tmp_path / ".pyiceberg.yaml").unlink()
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/catalog.db")
    assert read(CLICKS) == ["ann", "old"]


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("iceberg://lakes/shop.clicks", r'no catalog "lakes". Did you mean "lake"\?\n.*PYICEBERG_CATALOG__LAKES__URI'),
        ("iceberg://lake/shop.click", "shop.click is not in its catalog"),
        ("iceberg://lake/shop/clicks", "Write iceberg://CATALOG/NAMESPACE.TABLE"),
        ("iceberg://lake/shop.*", "with no wildcard"),
        (f"{CLICKS}/day=1", 'not partitioned by "day"'),
    ],
)
def test_a_wrong_name_is_explained(path, message):
    with pytest.raises(InputError, match=message):
        list_files(path)


def test_a_configuration_that_does_not_parse_is_not_quoted(configure):
    configure(token=f"{{{CANARY}")
    with pytest.raises(InputError, match="configuration cannot be read near line") as caught:
        read(CLICKS)
    assert CANARY not in str(caught.value)


def test_a_catalog_holds_no_files_and_takes_none():
    assert (Location(CLICKS).exists(), Location(CLICKS).children()) == (False, [])
    for write in (Location(CLICKS).write, Location(CLICKS).create):
        with pytest.raises(InputError, match="can only be input"):
            write(b"1")


def test_a_day_arrives_with_its_commit_and_a_marker_is_in_the_tables_folder(project, table):
    def awaited(date, **settings):
        project.configure(edges={"click": {"path": f"{CLICKS}/dt={{date}}", **ENDS}}, **settings)
        return missing_inputs(load_config(project.config_file), dt.date.fromisoformat(date))

    assert (awaited(DATE), awaited("2026-03-06")) == ([], [f"{CLICKS}/dt=2026-03-06"])
    assert awaited(DATE, wait={"marker": "_DONE"}) == [f"{CLICKS}/dt={DATE}/_DONE"]
    Location(f"{table.location()}/dt={DATE}/_DONE").write(b"")
    assert awaited(DATE) == []


def test_one_listing_has_one_snapshot(table):
    lister = Lister()
    assert read_files(lister.find(f"{CLICKS}/dt=2026-03-04").files) == ["old"]
    table.append(clicks("late"))
    assert read_files(lister.find(f"{CLICKS}/dt={DATE}").files) == ["ann"]


@pytest.mark.slow
def test_edges_nodes_and_deletions_come_from_a_catalog_and_no_secret_is_stored(project, catalog, table):
    table.append(clicks("bob left early"))
    create(catalog, "people", clicks("old ann bob left early cy"))
    create(catalog, "closed", clicks("early", "2026-02-01"), clicks("left"), clicks("bob", "2026-03-06"))
    project.configure(
        window_days=2,
        edges={"click": {"path": f"{CLICKS}/dt={{date}}", **ENDS}},
        nodes={"user": {"path": "iceberg://lake/shop.people", "id": "user"}},
        delete={"user": {"path": "iceberg://lake/shop.closed/dt={date}", "id": "user"}},
    )
    checked = CliRunner().invoke(app, ["check", str(project.config_file), "--date", DATE], catch_exceptions=False)
    assert checked.exit_code == 0, checked.output
    shown = CliRunner().invoke(app, ["inspect", f"{CLICKS}/dt=2026-03-04", "--json"], catch_exceptions=False)
    assert json.loads(shown.stdout)["sample"] == [["old", "i", "2026-03-04"]]
    run = project.run(until="graph")
    assert sorted(each for kind, each in nodes_of(run) if kind == "user") == ["ann", "bob", "cy", "old"]
    stored = b"".join(file.read_bytes() for file in project.home.rglob("*") if file.is_file())
    assert not any(secret.encode() in stored for secret in (CANARY, "catalog.db"))


@pytest.fixture
def web():
    """Answers each request with what `answer` returns for it: a status and a JSON document."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, document = server.answer(self)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def rest(table, *failures):
    """A REST catalog that fails with these statuses first, quoting the token, as careless servers do."""
    statuses = list(failures)

    def answer(request):
        if request.path.startswith("/v1/config"):
            return 200, {"defaults": {}, "overrides": {}}
        assert (request.path, request.headers["Authorization"]) == (
            "/v1/namespaces/shop/tables/clicks",
            f"Bearer {CANARY}",
        )
        if statuses:
            return statuses.pop(0), {"error": {"message": f"not for Bearer {CANARY}", "type": "Refusal", "code": 400}}
        metadata = json.loads(Location(table.metadata_location).read())
        return 200, {"metadata-location": table.metadata_location, "metadata": metadata}

    return answer


def test_a_rest_catalog_is_asked_again_while_it_is_busy(table, web, configure, monkeypatch, caplog):
    configure(uri=web.url, token=CANARY)
    monkeypatch.setenv(retries.RETRY_VARIABLE, "60")
    web.answer = rest(table, 503)
    assert read(CLICKS) == ["ann", "old"]
    assert "not for Bearer ***. Trying again" in caplog.text


@pytest.mark.parametrize(("status", "kind"), [(403, InputError), (200, InputError), (503, retries.OutageError)])
def test_a_rest_catalogs_refusal_is_named_without_the_secret(table, web, configure, status, kind):
    configure(uri=web.url, token=CANARY)
    web.answer = rest(table, status)
    with pytest.raises(kind, match=rf"{CLICKS}: .*(not for Bearer|not an Iceberg catalog)") as caught:
        read(CLICKS)
    assert CANARY not in str(caught.value)


@pytest.mark.parametrize("scheme", ["http", "thrift"])
def test_a_catalog_that_is_down_or_hangs_is_an_outage(configure, monkeypatch, scheme):
    (port,) = free_ports(1)
    configure(uri=f"{scheme}://me:{CANARY}@127.0.0.1:{port}")
    with pytest.raises(retries.OutageError) as caught:
        read(CLICKS)
    assert CANARY not in str(caught.value)
    monkeypatch.setattr(iceberg_catalog, "_ANSWER_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", port)), pytest.raises(retries.OutageError, match="did not answer"):
        read(CLICKS)


def test_glue(table, web, configure):
    keys = {"glue.access-key-id": "tester", "glue.secret-access-key": CANARY}
    configure(type="glue", **{"glue.endpoint": web.url, "glue.region": "us-east-1"}, **keys)
    parameters = {"table_type": "ICEBERG", "metadata_location": table.metadata_location}
    web.answer = lambda _: (200, {"Table": {"DatabaseName": "shop", "Name": "clicks", "Parameters": parameters}})
    assert read(CLICKS) == ["ann", "old"]
    parameters["table_type"] = "DELTA"
    with pytest.raises(InputError, match="table_type is DELTA"):
        read(CLICKS)
    web.answer = lambda _: (400, {"__type": "AccessDeniedException", "Message": "not authorized"})
    with pytest.raises(InputError, match="not authorized"):
        read(CLICKS)


def test_hive(table, configure):
    class Metastore:
        def get_table(self, dbname, tbl_name):
            parameters = {"table_type": "ICEBERG", "metadata_location": table.metadata_location}
            return ttypes.Table(tableName=tbl_name, dbName=dbname, parameters=parameters)

    def answer_once():
        client = TSocket.TSocket()
        client.setHandle(server.accept()[0])
        protocol = TBinaryProtocol(TTransport.TBufferedTransport(client))
        ThriftHiveMetastore.Processor(Metastore()).process(protocol, protocol)
        client.close()

    with socket.create_server(("127.0.0.1", 0)) as server:
        configure(uri=f"thrift://127.0.0.1:{server.getsockname()[1]}")
        threading.Thread(target=answer_once, daemon=True).start()
        assert read(CLICKS) == ["ann", "old"]


def test_a_variant_column_does_not_keep_the_others_from_being_read(catalog, web, configure):
    table = create(catalog, "clicks", clicks("ann", payload={"metadata": b"\x01\0\0", "value": b"\x0c\x01"}))
    file = Location(table.metadata_location)
    metadata = json.loads(file.read()) | {"format-version": 3, "next-row-id": 1}
    metadata["schemas"][0]["fields"][-1] |= {"type": "variant", "required": True}
    file.write(json.dumps(metadata).encode())
    assert read(file) == read(CLICKS) == ["ann"]
    configure(uri=web.url, token=CANARY)
    web.answer = rest(table)
    assert describe(list_files(CLICKS)[0], FileOptions()).sample[0][:2] == ["ann", "i"]
    with pytest.raises(InputError, match="payload"):
        read(CLICKS, "payload")
