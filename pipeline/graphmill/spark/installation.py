"""The Spark and the Java that a session would start, and whether they fit graphmill and each other."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from graphmill.errors import InputError, require_extra

# Each supported Spark, and the Javas that it is made for.
JAVAS = {"3.5": (8, 11, 17), "4.0": (17, 21), "4.1": (17, 21)}
# Spark 4 also runs on some that it is not made for, until Java 24 takes away what Hadoop needs.
_NEWEST_JAVA = {"3.5": 17, "4.0": 23, "4.1": 23}
JAVA_FIX = "Install Java 17, as with: sudo apt-get install openjdk-17-jre-headless"


class Program(NamedTuple):
    version: str
    path: Path

    def __str__(self) -> str:
        return f"{self.version} at {self.path}"


def require_spark() -> Program:
    """pyspark starts whatever is under SPARK_HOME, and its own jars only if that is not set."""
    require_extra("spark", "pyspark")
    import pyspark
    from pyspark.find_spark_home import _find_spark_home

    home = Path(_find_spark_home())  # type: ignore[no-untyped-call]
    jar = next(home.glob("jars/spark-core_*-*.jar"), None)
    if not jar or not (home / "bin/spark-submit").is_file():
        raise InputError(
            f'SPARK_HOME is "{home}", which lacks bin/spark-submit or jars/spark-core_*.jar.\n'
            f"Point it at a Spark, or unset it to use the one in pyspark {pyspark.__version__}."
        )
    spark = Program(jar.stem.split("-", 2)[2], home)
    series, is_own = _series(spark.version), home.resolve() == Path(pyspark.__file__).parent.resolve()
    if series not in JAVAS:
        fix = f'Run: pip install "pyspark=={max(JAVAS)}.*"' if is_own else "Point SPARK_HOME at another, or unset it."
        raise InputError(f"Spark {spark} is not supported. graphmill runs on Spark {', '.join(JAVAS)}.\n{fix}")
    if series != _series(pyspark.__version__):
        raise InputError(
            f"SPARK_HOME names Spark {spark}, but the pyspark package is {pyspark.__version__}. They must match.\n"
            f'Unset SPARK_HOME, or run: pip install "pyspark=={series}.*"'
        )
    return spark


def require_java(spark: Program | None) -> Program:
    """Without a Spark to check it against, any Java that works will do."""
    home = _java_home(spark.path) if spark else os.environ.get("JAVA_HOME")
    if not (path := shutil.which(f"{home}/bin/java" if home else "java")):
        raise InputError(f"Spark needs Java, and there is none on PATH or under JAVA_HOME.\n{JAVA_FIX}")
    message = subprocess.run([path, "-version"], capture_output=True, text=True, check=False).stderr
    if not (found := re.search(r'version "((?:1\.)?(\d+)[^"]*)"', message)):
        raise InputError(f"{path} is not a working Java.\n{JAVA_FIX}")
    java, major = Program(found[1], Path(path)), int(found[2])
    if spark and not min(fitting := JAVAS[_series(spark.version)]) <= major <= _NEWEST_JAVA[_series(spark.version)]:
        raise InputError(
            f"Spark {spark.version} needs Java {' or '.join(map(str, fitting))}, and would start Java {java}.\n"
            f"Point JAVA_HOME at one that fits. {JAVA_FIX}"
        )
    return java


def _series(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _java_home(spark_home: Path) -> str:
    """As Spark's launcher finds it. A cluster's `spark-env.sh` often sets it."""
    script = '. "$SPARK_HOME/bin/load-spark-env.sh" > /dev/null; printf %s "$JAVA_HOME"'
    environment = {**os.environ, "SPARK_HOME": str(spark_home)}
    return subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True, check=False).stdout
