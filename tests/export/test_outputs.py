"""Where `propagate` writes its outputs, and where it must not."""

import pytest

from graphmill.config.loader import load_config
from graphmill.errors import GraphmillError, InputError
from graphmill.export.configs import deliver_configs
from graphmill.store.location import Location


@pytest.fixture
def load(project):
    for name in ("a", "b"):
        project.write(f"{name}.j2", "template")
        project.write(f"2026-03-05.1/configs/{name}", f"new {name}")

    def with_outputs(first, second="b.out"):
        entries = [{"template": "a.j2", "output": first}, {"template": "b.j2", "output": second}]
        return load_config(project.configure(propagate=entries).config_file)

    return with_outputs


@pytest.fixture
def version(tmp_path):
    return Location(str(tmp_path / "2026-03-05.1"))


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_stays_and_its_target_is_written(load, project, version, tmp_path, exists):
    if exists:
        project.write("real/a", "old").chmod(0o640)
    (tmp_path / "middle").symlink_to("real/a")
    (tmp_path / "link").symlink_to("middle")
    deliver_configs(load("link"), version)
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real/a").read_text() == "new a"
    assert not exists or (tmp_path / "real/a").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("output", "says"),
    [
        ("a.j2", "the template of propagate.0"),
        ("here/x/../a.j2", "the template of propagate.0"),
        ("file://{folder}/a.j2", "the template of propagate.0"),
        ("link", "the template of propagate.0"),
        ("b.j2", "the template of propagate.1"),
        ("b.out", "the output of propagate.0"),
        ("job.yaml", "this config"),
        ("edges.csv", "an input file"),
        ("work/job/current.json", "graphmill's own"),
        ("work/job/versions/2026-03-05.1/configs/a", "graphmill's own"),
    ],
)
def test_an_output_that_would_destroy_a_file_is_refused(load, tmp_path, output, says):
    (tmp_path / "link").symlink_to("a.j2")
    (tmp_path / "here").symlink_to(".")
    with pytest.raises(InputError, match=rf"job.yaml: propagate.\d.output: .*{says}"):
        load(output.format(folder=tmp_path))


def test_a_patched_file_cannot_be_its_own_output(project):
    project.configure(propagate=[{"file": "r.yaml", "set": {"a": 1}, "output": "r.yaml"}])
    with pytest.raises(InputError, match=r"the file of propagate\.0"):
        load_config(project.config_file)


def test_a_link_that_is_made_during_the_run_is_found(load, version, tmp_path):
    config = load("link")
    (tmp_path / "link").symlink_to("a.j2")
    with pytest.raises(InputError, match=r"2026-03-05\.1 is live, but"):
        deliver_configs(config, version)
    assert (tmp_path / "a.j2").read_text() == "template"


@pytest.mark.parametrize("output", ["folder", "file/a", "loop"])
def test_an_output_that_cannot_be_written_holds_up_no_other(load, project, version, tmp_path, output):
    (tmp_path / "folder").mkdir()
    (tmp_path / "loop").symlink_to("loop")
    project.write("file", "")
    with pytest.raises(GraphmillError, match=rf"(?s)2026-03-05\.1 is live, but.*{output}: .*run the same date again"):
        deliver_configs(load(output), version)
    assert (tmp_path / "b.out").read_text() == "new b"
