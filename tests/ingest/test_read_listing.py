"""Which files a path names."""

import os

import pytest

from graphmill.errors import InputError
from graphmill.ingest.read import list_files
from graphmill.store.location import Location

DATA = ["logs/_day=2/part-0", "logs/a [1].csv", "logs/day=1/part-0", "logs/it's.csv"]
LITTER = ["logs/_SUCCESS", "logs/.part-0.crc", "logs/_temporary/0/part-0", "logs/day=1/_metadata"]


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
