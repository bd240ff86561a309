"""`${VARIABLE}` in configs, and secrets that must go nowhere."""

import os
import subprocess
import sys

import pytest

from graphmill.config.loader import make_config
from graphmill.config.variables import conceal, expand_url
from graphmill.config.yaml_text import parse_yaml
from graphmill.errors import InputError

CANARY = "c4n@ry/#1"
SMALLEST = {"name": "job", "edges": {"link": {"path": "edges.tsv"}}, "models": {"main": {"algorithm": "deepwalk"}}}


@pytest.fixture
def load(tmp_path, monkeypatch):
    values = {"ROOT": "/data", "N": "2", "EMPTY": "", "P": CANARY, "DB_PASSWORD": CANARY, "SITE": "https://host"}
    for name, value in (values | {"WHOLE_URL": f"sftp://me:{CANARY}@host/work"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("UNSET", raising=False)
    return lambda **settings: make_config(SMALLEST | settings, tmp_path, "job.yaml")


def test_ordinary_variables_are_filled_in_at_load(load):
    config = load(
        workdir="${ROOT}/work-${N}/$${N}/$N",
        edges={"link": {"path": "${ROOT}/{date}", "weight": "${N}"}},
        models={"main": {"algorithm": "line", "order": "${N}"}},
        spark={"conf": {"spark.driver.memory": "${N}g", "spark.jars": "${env:JARS}"}},
        propagate=[{"file": "${ROOT}/a.yaml", "set": {"path": "${UNSET}/{{ num_nodes }}"}}],
    )
    link = config.edges["link"]
    assert (config.workdir, link.path, link.weight) == ("/data/work-2/${N}/$N", ["/data/{date}"], 2)
    assert config.models["main"].order == 2
    assert config.spark.conf == {"spark.driver.memory": "2g", "spark.jars": "${env:JARS}"}
    assert (config.propagate[0].file, config.propagate[0].set) == ("/data/a.yaml", {"path": "${UNSET}/{{ num_nodes }}"})


def test_secrets_stay_placeholders_until_they_are_used(load):
    config = load(
        workdir="sftp://me:${P}@host:2${N}${ROOT}",
        edges={"link": {"path": "${SITE}/edges.csv?token=${DB_PASSWORD}"}},
        spark={"conf": {"spark.hadoop.db.password": "${P}", "spark.db.url": "jdbc:x://db/a?password=${P}"}},
    )
    assert "c4n" not in config.model_dump_json()
    assert config.workdir == "sftp://me:${P}@host:22/data"
    assert expand_url(config.workdir) == "sftp://me:c4n%40ry%2F%231@host:22/data"
    assert expand_url(config.edges["link"].path[0]) == f"https://host/edges.csv?token={CANARY}"
    assert conceal(f"{CANARY} at {expand_url(config.workdir)}", [config.workdir]) == f"${{P}} at {config.workdir}"


@pytest.mark.parametrize(
    "url", ["hdfs://me@namenode:8020/a@b", "hdfs://namenode:8020/a@b", "abfs://box@account/a", "s3://b/part-?.csv"]
)
def test_a_url_without_a_password_is_left_alone(load, url):
    assert load(workdir=url).workdir == url


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"workdir": "${UNSET}/work"}, "workdir: the environment variable UNSET is not set.\nSet it"),
        ({"workdir": "${EMPTY}/work"}, "EMPTY is empty"),
        ({"workdir": "sftp://me:${UNSET}@host/work"}, "export UNSET="),
        ({"spark": {"conf": {"spark.a": "${UNSET}"}}}, "spark.conf.spark.a: the environment variable UNSET"),
        ({"workdir": "${ROOT:-work}"}, "no default"),
        ({"workdir": f"s3://key:{CANARY}@bucket/work"}, "workdir: holds a password"),
        ({"workdir": f"https://{CANARY}@host/work"}, "holds a token"),
        ({"spark": {"conf": {"spark.driver.extraJavaOptions": f"-Ddb.password={CANARY}"}}}, 'under "db.password"'),
        ({"spark": {"conf": {"spark.hadoop.fs.azure.account.oauth2.client.secret.acme": CANARY}}}, "holds a secret"),
        ({"workdir": "${WHOLE_URL}"}, "Put just the secret in an environment variable"),
        ({"workdir": f"https://host/a?x=1&X-Amz-Signature={CANARY}"}, 'under "X-Amz-Signature"'),
        ({"spark": {"conf": {"spark.hadoop.fs.s3a.secret.key": CANARY}}}, "holds a secret"),
        ({"spark": {"conf": {"spark.ssl.keyPassword": 123456}}}, "holds a secret"),
        ({"spark": {"conf": {"spark.db.url": f"jdbc:x://db;password={CANARY}"}}}, 'under "password"'),
        ({"spark": {"conf": {"spark.driver.extraJavaOptions": "-Dp=${DB_PASSWORD}"}}}, "seems to be a secret"),
        ({"train": {"launch": "sshpass -p ${DB_PASSWORD} ssh gpu"}}, "seems to be a secret"),
        ({"seed": "${DB_PASSWORD}"}, "seems to be a secret"),
        ({"spark": {"conf": [f"spark.db.password={CANARY}"]}}, "holds a secret"),
        ({"spark": {"conf": [f"spark.db.password {CANARY}"]}}, "spark.conf: got a list"),
        ({"spark": {"conf": [{"spark.db.password": CANARY}]}}, "spark.conf: got a list"),
        ({"spark": {"conf": f"spark.db.password {CANARY}"}}, "spark.conf: got text"),
        ({"spark": {"conf": {"spark": {"db": {"password": CANARY}}}}}, "got a mapping"),
        ({"spark": [{"conf": {"spark.db.password": CANARY}}]}, "spark: got a list"),
        ({"spark": {"conf": {f"spark.db.password={CANARY}": None}}}, "key: value"),
        ({"spark": {"conf": {f"spark.db.password {CANARY}": None}}}, "key: value"),
        ({"spark": {"conf": {f"spark.db.password:{CANARY}": None}}}, "spark.db.password...: got nothing"),
        ({f"sftp://me:{CANARY}@host": 1}, "holds a password"),
        ({"workdir": f"sftp://me:@{CANARY}@host"}, "holds a password"),
        ({"workdir": f"https://host/a.csv?key={CANARY}"}, 'under "key"'),
        ({"workdir": f"https://host/a.csv?a=b&Subscription-Key={CANARY}"}, 'under "Subscription-Key"'),
        ({"workdir": f"https://host/a.csv#access_token={CANARY}"}, 'under "access_token"'),
        ({"edges": {"link": {"sql": f"SELECT * FROM jdbc.`jdbc:x://db;pwd={CANARY}`"}}}, 'under "pwd"'),
        *(
            ({"spark": {"conf": {"spark.db": value}}}, "holds a")
            for value in (
                f"jdbc:sqlserver://db;uid=me;PWD={{{CANARY}}}",
                f"jdbc:db2://db:50000/shop:password={CANARY};",
                f"jdbc:teradata://db/USER=me,PASSWORD={CANARY}",
                f"jdbc:oracle:thin:me/{CANARY}@db",
                f"Driver=x; Pwd={CANARY}",
                f'PlainLoginModule required username="me" password="{CANARY}";',
                f"sftp://me:${{P}}@a,sftp://me:{CANARY}@b",
            )
        ),
        ({"spark": {"conf": {"spark.hadoop.fs.azure.sas.logs.acme.blob.core.windows.net": CANARY}}}, "holds a secret"),
        ({"train": {"launch": f"env HF_TOKEN={CANARY} ssh gpu"}}, 'under "HF_TOKEN"'),
    ],
)
def test_refusals_give_the_fix_and_not_the_secret(load, settings, says):
    with pytest.raises(InputError) as caught:
        load(**settings)
    assert says in str(caught.value)
    assert "c4n" not in str(caught.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"workdir": "s3://bucket/token=eth/key=1"},
        {"workdir": "${PWD}/work"},
        {"workdir": "https://host/a?sort_key=ts&key=${P}"},
        {"edges": {"link": {"sql": "SELECT a, b FROM t WHERE token='eth' AND key=1"}}},
        {"spark": {"conf": {"a": "jdbc:hive2://db/shop;auth=noSasl;pwd=${P}", "b": "-Dkey=1", "c": 'password="${P}"'}}},
        {"train": {"launch": "ssh -o PasswordAuthentication=no gpu"}},
    ],
)
def test_what_only_looks_like_a_secret_is_allowed(load, monkeypatch, settings):
    monkeypatch.setenv("PWD", "/home/me")
    assert "c4n" not in load(**settings).model_dump_json()


@pytest.mark.parametrize("value", ["*c4nary", "!c4nary", "!c4n!ary", "!!int c4nary", "!!bool c4nary", "c4n: ary"])
def test_a_password_that_is_not_valid_yaml_is_not_quoted(value):
    with pytest.raises(InputError, match="not valid YAML") as caught:
        parse_yaml(f"password: {value}\n".encode(), "job.yaml")
    assert "c4n" not in str(caught.value)


def test_spark_keys_that_only_speak_of_secrets_are_allowed(load):
    conf = {"spark.hadoop.fs.s3a.aws.credentials.provider": "a.B", "spark.authenticate.secret.file": "/run/key"}
    assert load(spark={"conf": conf}).spark.conf == conf


START_SPARK = """
from contextlib import closing
from graphmill.config.schema import Spark as Settings
from graphmill.spark.session import LazySpark
from graphmill.store.location import Location

with closing(LazySpark(Settings(conf={"spark.task.cpus": "${P}"}), Location("spark.log"))) as spark:
    spark.session
"""


@pytest.mark.slow
def test_a_value_that_spark_quotes_is_concealed(tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"P": CANARY}, "capture_output": True, "text": True}
    said = subprocess.run([sys.executable, "-c", START_SPARK], check=False, **options).stderr
    assert "${P}" in said.partition("InputError: Spark did not start")[2]
    assert CANARY not in said + (tmp_path / "spark.log").read_text()


KILL_SPARK = """
import os, pathlib, signal, time
import psutil
from graphmill.config.schema import Spark as Settings
from graphmill.spark.session import LazySpark
from graphmill.store.location import Location

conf = {"spark.hadoop.shop.login": "${P}", "spark.shop.region": "${R}", "spark.logConf": True}
conf |= {"spark.eventLog.enabled": True, "spark.eventLog.dir": "."}
conf |= {"spark.local.dir": ".", "spark.eventLog.compress": False}
spark = LazySpark(Settings(master="local[1]", conf=conf), Location("spark.log"))
assert spark.session.sql("SELECT '${spark.shop.region}'").first()[0] == "north"
print([child.cmdline() for child in psutil.Process().children()], flush=True)
spark.session._jvm.System.err.println(f"a driver says {os.environ['P']} and goes on")
while "goes on" not in pathlib.Path("spark.log").read_text():
    time.sleep(0.05)
for child in psutil.Process().children():
    child.kill()
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
def test_no_file_of_a_spark_that_is_killed_holds_a_secret(tmp_path):
    environment = os.environ | {"P": f"{CANARY}\nsecond-{CANARY}", "R": "north", "TMPDIR": str(tmp_path)}
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", KILL_SPARK], check=False, **options)
    written = "".join(file.read_text(errors="replace") for file in tmp_path.rglob("*") if file.is_file())
    assert "SparkSubmit" in done.stdout, done.stderr
    assert "a driver says ${P}\n${P} and goes on" in written
    assert '"spark.hadoop.shop.login"' in written  # in the event log
    assert CANARY not in written + done.stdout + done.stderr
