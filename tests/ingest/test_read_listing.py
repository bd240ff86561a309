"""Which files a path names."""

import errno
import os
import uuid

import pytest

from graphmill.errors import InputError
from graphmill.ingest.read import list_files
from graphmill.store.location import Location

DATA = ["logs/_day=2/part-0", "logs/a [1].csv", "logs/day=1/part-0", "logs/it's.csv"]
LITTER = ["logs/_SUCCESS", "logs/.part-0.crc", "logs/_temporary/0/part-0", "logs/day=1/_metadata"]
LITTER += ["logs/part-3.tmp", "logs/day=3.tmp/part-0"]


@pytest.fixture(params=["local", "memory"])
def root(request, tmp_path):
    # The root looks like litter itself, which must not hide what is below it.
    root = Location(f"{'memory:/' if request.param == 'memory' else ''}{tmp_path}/_root")
    for name in DATA + LITTER:
        (root / name).write(b"1,2\n")
    yield root
    root.delete()


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("logs", DATA),
        ("logs/", DATA),
        ("logs/*", DATA),
        ("logs/**", DATA),
        ("logs/*.csv", [DATA[1], DATA[3]]),
        ("logs/**/part-?", [DATA[0], DATA[2]]),
        ("logs/a [1].csv", [DATA[1]]),
        ("logs/_SUCCESS", ["logs/_SUCCESS"]),
        ("*/_temporary", ["logs/_temporary/0/part-0"]),
        ("logs/part-3.tmp", ["logs/part-3.tmp"]),
        ("logs/part*.tmp", ["logs/part-3.tmp"]),
        ("logs/day=?/part-0", [DATA[2]]),
        ("logs/it's.csv/below", []),
        ("missing", []),
        ("missing/*.csv", []),
    ],
)
def test_patterns(root, pattern, names):
    assert [(file.url, file.size) for file in list_files(f"{root}/{pattern}")] == [
        (f"{root}/{name}", 4) for name in names
    ]


def test_links_are_followed_and_the_stamp_is_the_targets(tmp_path, monkeypatch):
    target = tmp_path / "store" / "part-0"
    Location(str(target)).write(b"1,2\n")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "day").symlink_to(target.parent)
    (tmp_path / "logs" / "file").symlink_to(target)
    monkeypatch.chdir(tmp_path)
    before = list_files("logs")
    assert [(file.url, file.size) for file in before] == [
        (f"{tmp_path}/logs/day/part-0", 4),
        (f"{tmp_path}/logs/file", 4),
    ]
    os.utime(target, (1, 1))
    assert all(old.stamp != new.stamp for old, new in zip(before, list_files("logs"), strict=True))


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: os.symlink("gone", path)], ids=["pipe", "link"])
def test_what_is_no_file_is_refused(tmp_path, make):
    make(tmp_path / "part-0")
    with pytest.raises(InputError, match="part-0"):
        list_files(str(tmp_path))
    with pytest.raises(InputError, match="part-0"):
        list_files(str(tmp_path / "part-0"))


def test_a_path_that_no_filesystem_allows_is_refused():
    with pytest.raises(InputError, match="NUL"):
        list_files("logs\0")


UNFINISHED = ["FlumeData.17.gz.tmp", "a.TMP", "a.temp", "a.tmp.3f2a", "a.gz._COPYING_", "part-0.inprogress.1c-9e"]
UNFINISHED += ["part-0.in-progress", "part-0.pending", "a.csv.part", "a.csv.4b1d.partial", "a.csv_.gstmp"]
UNFINISHED += ["a.filepart", "a.crdownload", "+tmp/topic/part-0"]
FINISHED = ["0.part", "a.tmp.csv", "a.part.1", "edges.template", "status=order.pending/part-0", "tmp/tmp"]


def test_files_that_are_still_being_written_are_skipped_and_named(root, caplog):
    mark = uuid.uuid4().hex  # each name is reported once in a process
    for name in [*UNFINISHED, *FINISHED, f"{mark}.tmp"]:
        (root / "mixed" / name).write(b"1,2\n")
    for pattern in ("mixed", "mixed/*", "mixed/**/*"):
        assert {file.url for file in list_files(f"{root}/{pattern}")} == {f"{root}/mixed/{name}" for name in FINISHED}
    assert caplog.text.count(f"{mark}.tmp is skipped") == 1


@pytest.mark.parametrize("code", [errno.EACCES, errno.EIO, errno.ESTALE])
def test_a_local_folder_that_cannot_be_read_is_not_empty(tmp_path, monkeypatch, code):
    """The system calls are made to fail, since permissions do not stop root."""
    for name in ("day=1/part-0", "day=2/part-0", ".staging/part-0"):
        Location(f"{tmp_path}/{name}").write(b"1,2\n")

    def failing(call):
        def guarded(path, **options):
            if str(path).startswith(closed):
                raise OSError(code, os.strerror(code), path)
            return call(path, **options)

        return guarded

    closed = f"{tmp_path}/.staging"
    for name in ("stat", "scandir"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    assert len(list_files(f"{tmp_path}/**/part-0")) == 2
    closed = f"{tmp_path}/day=1"
    for pattern in ("day=1/part-0", "day=1/*", "*/part-0", "**/part-0", ""):
        with pytest.raises(OSError, match=os.strerror(code)):
            list_files(f"{tmp_path}/{pattern}")
    with pytest.raises(OSError, match=os.strerror(code)):
        Location(f"{closed}/part-0").exists()
