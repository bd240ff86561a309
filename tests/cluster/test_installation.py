"""Which Spark and Java `check` reports, and which a run refuses. Nothing here starts a JVM of Spark's."""

import shutil
from pathlib import Path

import pyspark
import pytest

from graphmill.config.schema import Spark as SparkSettings
from graphmill.errors import InputError
from graphmill.runner.preflight.machine import check_java, check_packages
from graphmill.spark.session import LazySpark
from graphmill.store.location import Location

PACKAGE = Path(pyspark.__file__).parent


def spark_home(folder, version):
    """The launcher's real scripts, and a jar that has only its name."""
    shutil.copytree(PACKAGE / "bin", folder / "bin")
    (folder / "jars").mkdir()
    (folder / f"jars/spark-core_2.13-{version}.jar").touch()
    return folder


def java_home(folder, version):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/java").write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\" 2025-04-15' >&2\n")
    (folder / "bin/java").chmod(0o755)
    return folder


@pytest.fixture
def install(tmp_path, monkeypatch):
    def arrange(package, spark, java):
        monkeypatch.setattr(pyspark, "__version__", package)
        monkeypatch.setenv("SPARK_HOME", str(spark_home(tmp_path / "spark", spark)))
        monkeypatch.setenv("JAVA_HOME", str(java_home(tmp_path / "java", java)))

    return arrange


def test_without_spark_home_the_packages_own_spark_is_reported(monkeypatch):
    monkeypatch.delenv("SPARK_HOME", raising=False)
    assert check_packages().endswith(f"Spark {pyspark.__version__} at {PACKAGE.resolve()}")


@pytest.mark.parametrize(
    ("package", "spark", "java"),
    [("3.5.6", "3.5.1-amzn-0", "1.8.0_452"), ("4.0.1", "4.0.0", "21.0.7"), ("4.1.0", "4.1.0", "22.0.2")],
)
def test_the_spark_under_spark_home_is_reported(install, tmp_path, package, spark, java):
    install(package, spark, java)
    assert check_packages().endswith(f"Spark {spark} at {tmp_path}/spark")
    assert check_java() == f"{java} at {tmp_path}/java/bin/java"


def test_the_java_of_spark_env_is_the_one_that_counts(install, tmp_path):
    install("4.0.1", "4.0.1", "11.0.2")
    (tmp_path / "spark/conf").mkdir()
    (tmp_path / "spark/conf/spark-env.sh").write_text(f"echo hello\nJAVA_HOME={java_home(tmp_path / 'new', '17.0.1')}")
    assert check_java() == f"17.0.1 at {tmp_path}/new/bin/java"


@pytest.mark.parametrize(
    ("versions", "check", "says"),
    [
        (("4.1.0", "3.5.1", "17"), check_packages, r'Spark 3.5.1 at .* package is 4.1.0.*\n.*"pyspark==3.5.\*"'),
        (("3.4.4", "3.4.4", "17"), check_packages, "Spark 3.4.4 at .* is not supported.* 3.5, 4.0, 4.1"),
        (("4.1.0", "4.2.0", "17"), check_packages, "Spark 4.2.0 at .* is not supported.*\n.*SPARK_HOME"),
        (("4.0.1", "4.0.1", "11.0.2"), check_java, "Spark 4.0.1 needs Java 17 or 21, and would start Java 11.0.2"),
        (("4.1.0", "4.1.0", "25"), check_java, "needs Java 17 or 21, and would start Java 25"),
        (("3.5.6", "3.5.6", "21.0.7"), check_java, "needs Java 8 or 11 or 17"),
        (("4.1.0", "4.1.0", "broken"), check_java, "is not a working Java"),
    ],
)
def test_what_does_not_fit_is_named_by_check_and_by_a_run(install, tmp_path, versions, check, says):
    install(*versions)
    with pytest.raises(InputError, match=says):
        check()
    with pytest.raises(InputError, match=says):
        _ = LazySpark(SparkSettings(), Location(str(tmp_path / "spark.log"))).session


def test_a_spark_home_without_a_spark_is_named_once(install, tmp_path):
    install("4.1.0", "4.1.0", "17")
    shutil.rmtree(tmp_path / "spark")
    with pytest.raises(InputError, match=r'SPARK_HOME is ".*/spark", which lacks(.|\n)*unset it'):
        check_packages()
    assert check_java().startswith("17 at")
