"""What a Hadoop URL means."""

import pytest

from graphmill.errors import InputError
from graphmill.store import drivers, hadoop_settings, hdfs
from graphmill.store.location import Location


@pytest.mark.parametrize(
    ("url", "default", "root"),
    [
        ("hdfs://NameNode", "", "hdfs://NameNode:8020"),
        ("hdfs://[::1]", "", "hdfs://[::1]:8020"),
        ("hdfs://", "hdfs://namenode:9000/", "hdfs://namenode:9000"),
        ("hdfs://", "viewfs://all", "viewfs://all"),
        ("viewfs://", "viewfs://all", "viewfs://all"),
        ("viewfs://", "hdfs://namenode", "viewfs://default"),
        ("hdfs://", "file:///", ""),
    ],
)
def test_defaults_are_filled_in_as_hadoop_does(url, default, root):
    assert hadoop_settings.locate(url, {"fs.defaultFS": default}) == root


@pytest.mark.parametrize(("umask", "left"), [("002", 0o775), ("u=rwx,g=r-x,o=", 0o750), ("a=rx,u=rwx", 0o755)])
def test_a_umask_is_read_in_both_forms(umask, left):
    assert hadoop_settings.allowed_permissions({"fs.permissions.umask-mode": umask}) == left


@pytest.mark.parametrize(
    ("url", "settings", "advice"),
    [
        ("hdfs:///work", "<configuration/>", "names no NameNode"),
        ("viewfs://all/work", "<configuration/>", "no mount table"),
        ("hdfs://127.0.0.1:1/work", "<configuration>", "Check core-site.xml"),
        ("hdfs://me:${HADOOP_CONF_DIR}@127.0.0.1:1/work", "<configuration/>", "takes no password"),
    ],
)
def test_a_url_that_leads_nowhere_is_refused(url, settings, advice, tmp_path, monkeypatch):
    (tmp_path / "core-site.xml").write_text(settings)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    monkeypatch.setattr(hdfs, "_connected", {})
    with pytest.raises(InputError, match=advice):
        Location(url).resolve()


def test_without_the_driver_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(drivers, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[hdfs\]"'):
        Location("hdfs://127.0.0.1:1/work").resolve()


@pytest.mark.parametrize("protocol", ["arrow_hdfs", "simplecache::hdfs"])
def test_a_url_that_asks_for_pyarrows_driver_is_refused(protocol):
    with pytest.raises(InputError, match="Start the URL with hdfs://"):
        Location(f"{protocol}://127.0.0.1:1/work").resolve()
