"""The source uses nothing that pyspark's docs date after the oldest supported Spark.

This goes by names, and so is only a first guard. `scripts/test_on_spark.sh` runs the tests on an older Spark.
"""

import ast
import re
from pathlib import Path

import pyspark
import pytest
from pyspark.sql import Column, DataFrame, GroupedData, SparkSession, functions

from graphmill.spark.installation import JAVAS

ROOT = Path(__file__).parents[2]
OTHER_LIBRARIES = {"np", "pa", "pc", "uuid"}


def newer_names(*owners):
    old, new = set(), set()
    for name, member in (each for owner in owners for each in vars(owner).items()):
        added = re.search(r"versionadded:: (\d\.\d)", str(member.__doc__))
        (new if added and added[1] > min(JAVAS) else old).add(name)
    return new - old


def too_new_in_python(source):
    used = {
        node.attr if isinstance(node, ast.Attribute) else node.name
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.alias | ast.Attribute)
        and getattr(getattr(node, "value", None), "id", "") not in OTHER_LIBRARIES
    }
    return (used - OTHER_LIBRARIES) & newer_names(Column, DataFrame, GroupedData, SparkSession, functions)


def too_new_in_sql(source):
    statement = re.sub(r"--.*", "", source).lower()
    called = set(re.findall(r"(\w+)\(", statement)) & newer_names(functions)
    return called | set(re.findall(r"\*\s+except\b|\|>|::|\bwith\s+recursive\b|\bcollate\b", statement))


def test_the_source_uses_nothing_newer():
    modules = [file for file in ROOT.glob("pipeline/**/*.py") if re.search(r"from \w*spark", file.read_text())]
    found = {file.name: too_new_in_python(file.read_text()) for file in modules}
    found |= {file.name: too_new_in_sql(file.read_text()) for file in ROOT.glob("sql/*.sql")}
    assert {"exchange.py", "cut_sessions.sql"} <= found.keys()
    assert {name: words for name, words in found.items() if words} == {}


@pytest.mark.skipif(pyspark.__version__ < "4.1", reason="an older pyspark does not know the newer names")
def test_the_guard_knows_what_is_newer():
    assert too_new_in_python("frame.repartitionById(2, 'a').select(functions.nullifzero('a'))") == {
        "repartitionById",
        "nullifzero",
    }
    assert too_new_in_sql("SELECT * EXCEPT (a), zeroifnull(a), get(b, 0) FROM t") == {"* except", "zeroifnull"}
