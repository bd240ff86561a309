from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from graphmill.store import directory
from graphmill.store.location import Location
from graphmill.store.records import write_file


def test_every_id_is_found_with_its_part_and_title_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(directory, "_FILE_ROWS", 300)
    monkeypatch.setattr(directory, "_GROUP_ROWS", 16)
    random, folder = np.random.default_rng(0), Location(str(tmp_path))
    ids = [*list(dict.fromkeys("".join(random.choice(list("aZ9é日😀\uffff "), 4)) for _ in range(900))), "x" * 9000]
    titles = pa.array([f"title {number}" if number % 2 else None for number in range(len(ids))])
    files = [
        write_file(folder, *each) for each in directory.directory_files("item", pa.chunked_array([ids]), 50, titles)
    ]
    manifest = SimpleNamespace(files=files)
    for number in [*range(0, len(ids), 7), len(ids) - 1]:
        found = directory.find_entries(folder, manifest, "item", [ids[number], f"{ids[number]}?"])
        assert found == {ids[number]: (number // 50, titles[number].as_py())}
    assert directory.find_entries(folder, manifest, "user", ["a"]) is None
