"""`sql:` over a real Hive metastore and a real JDBC database, both in the Derby that comes with Spark."""

from types import SimpleNamespace

import pyspark
import pytest

from graphmill.config.schema import Spark as SparkSettings
from graphmill.errors import GraphmillError, InputError
from graphmill.spark.session import LazySpark
from graphmill.store.location import Location
from project import Project, arcs_of

pytestmark = pytest.mark.slow

PASSWORD = "canary-5512"
JDBC = "org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog"
CLICK = {"src": "user_id", "dst": "sku", "src_type": "user", "dst_type": "item"}


def jdbc_catalog(name, **options):
    return {f"spark.sql.catalog.{name}": JDBC} | {f"spark.sql.catalog.{name}.{key}": options[key] for key in options}


def test_a_missing_table_names_the_catalog_that_is_in_memory(project):
    with pytest.raises(InputError, match=r"`logs`.`clicks`(.|\n)*set spark\.sql\.catalogImplementation: hive"):
        project.run("validate", edges={"click": {"sql": "SELECT * FROM logs.clicks"}})


@pytest.fixture(scope="module")
def catalogs(real_spark, tmp_path_factory):
    """A Spark with the settings that the docs give. The kind of catalog is fixed when a JVM starts."""
    folder = tmp_path_factory.mktemp("catalogs")
    conf = {
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.hadoop.hive.exec.scratchdir": str(folder / "scratch"),
        "spark.driver.extraJavaOptions": f"-Dderby.system.home={folder}",
        **jdbc_catalog("shop", url="jdbc:derby:memory:shop", user="app", password="${SHOP_PASSWORD}"),
        **jdbc_catalog("locked", url="jdbc:derby:memory:shop", user="app", password="${OLD_PASSWORD}"),
        **jdbc_catalog("quoted", url="jdbc:derby:memory:${SHOP_PASSWORD}"),
        **jdbc_catalog("no_jar", url="jdbc:absent:shop", driver="org.absent.Driver"),
        **jdbc_catalog("no_driver", url="jdbc:absent:shop"),
    }
    real_spark.close()
    own = LazySpark(SparkSettings(master="local[2]", conf=conf), Location(str(folder / "spark.log")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_PASSWORD", PASSWORD)
        patch.setenv("OLD_PASSWORD", "expired")
        try:
            fill(own.session)
            yield SimpleNamespace(spark=own, conf=conf)
        finally:
            own.close()


def fill(session):
    session.sql("CREATE DATABASE logs")
    session.sql(
        "CREATE TABLE logs.clicks (user_id VARCHAR(9), sku BIGINT) PARTITIONED BY (dt STRING) STORED AS TEXTFILE"
    )
    for day, user, sku in (("03", "old", 1), ("04", "ann", 2**53 + 1), ("05", "bob", 2)):
        session.sql(f"INSERT INTO logs.clicks PARTITION (dt = '2026-03-{day}') VALUES ('{user}', {sku})")
    manager = session._jvm.java.sql.DriverManager
    statement = manager.getConnection("jdbc:derby:memory:shop;create=true;user=app").createStatement()
    statement.execute("CREATE TABLE orders (user_id VARCHAR(9), sku BIGINT, placed DATE)")
    statement.execute("INSERT INTO orders VALUES ('ann', 2, '2026-03-05'), ('old', 1, '2026-03-01')")
    statement.execute(f"CALL SYSCS_UTIL.SYSCS_CREATE_USER('app', '{PASSWORD}')")
    with pytest.raises(Exception, match="shutdown"):  # from its next start on, the database asks for the password
        manager.getConnection("jdbc:derby:memory:shop;shutdown=true;user=app")


@pytest.fixture
def shop(tmp_path, catalogs):
    return Project(tmp_path, catalogs.spark).configure(spark={"conf": catalogs.conf})


def test_hive_and_jdbc_tables_are_read_for_each_day_and_no_password_is_stored(shop):
    edges = {
        "click": {"sql": "SELECT user_id, sku FROM logs.clicks WHERE dt = string(:date)", **CLICK},
        "buy": {"sql": "SELECT user_id, sku FROM shop.APP.ORDERS WHERE placed = :date", **CLICK},
    }
    run = shop.run("graph", edges=edges, window_days=2)
    forward = {(relation, src, dst) for relation, backward, src, dst in arcs_of(run) if not backward}
    assert forward == {("click", "ann", str(2**53 + 1)), ("click", "bob", "2"), ("buy", "ann", "2")}
    assert b"${SHOP_PASSWORD}" in (run.folder / "plan.json").read()
    assert not [file for file in shop.home.rglob("*") if file.is_file() and PASSWORD.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("table", "exit_code", "says"),
    [
        ("logs.clucks", 2, "\nFix the query"),
        ("shap.APP.ORDERS", 2, "Declare that under spark.conf"),
        ("no_jar.APP.ORDERS", 2, r"org\.absent\.Driver(.|\n)*spark\.jars"),
        ("no_driver.APP.ORDERS", 2, r"No suitable driver(.|\n)*spark\.jars"),
        ("locked.APP.ORDERS", 1, r"authentication failure(.|\n)*its address and password"),
        ("quoted.APP.ORDERS", 1, r"memory:\$\{SHOP_PASSWORD\}"),
    ],
)
def test_a_query_that_cannot_run_names_its_fix(shop, table, exit_code, says):
    if exit_code == 1 and pyspark.__version__ < "4":
        exit_code, says = 2, "TABLE_OR_VIEW_NOT_FOUND"  # which is all that it says of a database that it cannot open
    with pytest.raises(GraphmillError, match=says) as caught:
        shop.run("validate", edges={"click": {"sql": f"SELECT * FROM {table}"}})
    assert caught.value.exit_code == exit_code
    assert str(caught.value).startswith("edges.click.sql: ")
