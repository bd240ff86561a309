"""Any table reads back as it was written, wherever the file is cut."""

import csv
import gzip
import io
import json
import pickle
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read import count_lines, lines, list_files, plan_splits, read_split

NAMES = ["src", "dst", "event"]
quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def tables(alphabet):
    cell = st.text(alphabet, min_size=1, max_size=6).map(str.strip).filter(bool)
    return st.lists(st.lists(cell, min_size=3, max_size=3), min_size=1, max_size=6)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "table"


def read(path, split_bytes=1 << 20, block_bytes=1 << 20, **options):
    columns = {name: position for position, name in enumerate(NAMES)}
    rows, lines_before = [], 0
    with patch.object(lines, "BLOCK_BYTES", block_bytes):
        for split in plan_splits(list_files(str(path))[0], FileOptions(**options), columns, split_bytes).splits:
            sent = pickle.loads(pickle.dumps(split))
            rows += [row for batch in read_split(sent, lines_before) for row in batch.to_pylist()]
            lines_before += count_lines(sent)
    return rows


def outcome(*args):
    try:
        return read(*args)
    except InputError as error:
        return str(error)


def cells(rows):
    return [row["problem"] or [row[name] for name in NAMES] for row in rows]


@quick
@given(
    table=tables("ab07#%.é鞋 ,;|\t\"'\\\n"),
    separator=st.sampled_from(",;|\t "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    top=st.sampled_from(["", "# a comment\n", "Daily export\n\n"]),
    packed=st.booleans(),
    size=st.integers(8, 200),
)
def test_a_table_with_a_header_reads_back(path, table, separator, quoting, newline, encoding, top, packed, size):
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if separator == " " else quoting
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=newline).writerows([NAMES, *table])
    data = (top + text.getvalue()).encode(encoding)
    path.write_bytes(gzip.compress(data) if packed else data)
    assert cells(read(path, block_bytes=size, quotes=True)) == table


@quick
@given(table=tables("abé鞋_-"), separator=st.sampled_from([",", ";", "|", "\t", " ", "   ", ", "]))
def test_a_table_with_no_header_loses_no_row(path, table, separator):
    path.write_text("\n".join(map(separator.join, table)), encoding="utf-8")
    assert cells(read(path)) == table


@quick
@given(table=tables(st.characters(codec="utf-8", exclude_categories=["Cc"])), escaped=st.booleans())
def test_json_lines_read_back(path, table, escaped):
    rows = (json.dumps(dict(zip(NAMES, row, strict=True)), ensure_ascii=escaped) for row in table)
    path.write_text("\n".join(rows), encoding="utf-8")
    assert cells(read(path, split_bytes=50)) == table


@quick
@given(
    body=st.lists(st.text('a1é,,#" ', max_size=8), max_size=12),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    split_bytes=st.integers(1, 40),
    block_bytes=st.integers(1, 40),
)
def test_cuts_change_neither_rows_nor_line_numbers(path, body, newline, split_bytes, block_bytes):
    source = ["\ufeff# top", "", ",".join(NAMES), *body]
    path.write_bytes(newline.join(source).encode())
    assert outcome(path, split_bytes, block_bytes) == outcome(path)
    numbers = [row["line"] for row in read(path, split_bytes, block_bytes, quotes=False)]
    assert numbers == [number for number, line in enumerate(body, 4) if line.strip(", ")]


@quick
@given(text=st.text('a1 ,;\t"#[{}]:\n\r\ufeff', max_size=30))
def test_any_text_is_read_or_explained(path, text):
    path.write_bytes(text.encode())
    found = outcome(path)
    if isinstance(found, str):
        assert found.startswith(str(path))
    else:
        assert all(bool(row["problem"]) == bool(row["text"]) for row in found)
        assert [row["line"] for row in found] == sorted({row["line"] for row in found})
