"""Delimited text: dialects, headers, bad rows and bad files."""

import bz2
import gzip
import lzma
import pickle
import re
import zlib

import pyarrow as pa
import pytest

from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read import count_lines, list_files, plan_splits, read_split

EDGE = {"src": 0, "dst": 1}
CLEAN = "from,to,weight\nann,café,1\nbob,007,2.5\ncy,NA,3\n"
ROWS = [("ann", "café", "1"), ("bob", "007", "2.5"), ("cy", "NA", "3")]


class Reader:
    """Writes a file and reads it as the validate stage does."""

    def __init__(self, folder):
        self.path = folder / "edges.txt"

    def plan(self, content, columns=EDGE, split_bytes=1 << 20, **options):
        self.path.write_bytes(content.encode() if isinstance(content, str) else content)
        return plan_splits(list_files(str(self.path))[0], FileOptions(**options), columns, split_bytes)

    def records(self, *args, **options):
        records, lines_before = [], 0
        for split in self.plan(*args, **options).splits:
            records += [row for batch in read_split(split, lines_before) for row in batch.to_pylist()]
            lines_before += count_lines(split)
        return records

    def rows(self, *args, **options):
        """Each row's cells, or else its line and problem."""
        return [
            f"{row['line']}: {row['problem']}" if row["problem"] else tuple(row.values())[1:-2]
            for row in self.records(*args, **options)
        ]


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


DIALECTS = {
    "comma": CLEAN,
    "tab": CLEAN.replace(",", "\t"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal comma": CLEAN.replace(",", " ").replace(".", ","),
    "pipe": CLEAN.replace(",", " | "),
    "aligned": " " + CLEAN.replace(",", "   "),
    "hive": CLEAN.replace(",", "\x01"),
    "double colon": CLEAN.replace(",", "::"),
    "padded": CLEAN.replace(",", "\xa0, "),
    "padded with tabs": CLEAN.replace(",", ",\t"),
    "upper case": CLEAN.replace("from,to,weight", "FROM,To,Weight"),
    "marked header": "#" + CLEAN,
    "quoted": re.sub(r"[^,\n]+", r' "\g<0>"', CLEAN),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "comments": "# a, b, c\n% d\n#e\n" + CLEAN.rstrip(),
    "many comments": "# licence\n" * 1500 + CLEAN,
    "title": "Follows, by day\n\n" + CLEAN + "\n,,\n",
    "title with no gap": "Follows,,\nExported:,2026-03-05,\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n \n" + CLEAN.replace("\n", "\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "gzip": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "deflate": zlib.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "lz4": pa.compress(CLEAN.encode(), "lz4", asbytes=True),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("columns", [EDGE | {"weight": 2}, {"src": "from", "dst": "to", "weight": "weight"}])
def test_dialects_read_alike(reader, dialect, columns):
    assert reader.rows(DIALECTS[dialect], columns) == ROWS


def test_ids_stay_exact(reader):
    ids = ["7", "07", "7.0", "1e3", "NA", "null", "C#", "red shoe", "鞋", "18446744073709551615", "=1+1"]
    assert reader.rows("".join(f"{id},{id}\n" for id in ids)) == [(id, id) for id in ids]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("0\t1", [("0", "1")]),
        ("a,b", [("a", "b")]),
        ("user1,item1", [("user1", "item1")]),
        ("user1,item1\nuser2,item7\n", [("user1", "item1"), ("user2", "item7")]),
        ("node1,node2\nann,bob\n", [("ann", "bob")]),
        ("payer,payee\n1,2\n", [("1", "2")]),
        ("a,b,NaN\nc,d,1\n", [("a", "b"), ("c", "d")]),
        ("u1,i1,oops\nu2,i2,1\n", [("u1", "i1"), ("u2", "i2")]),
        ("x,1\n2,3\n", [("x", "1"), ("2", "3")]),
        ("red shoe\tblue hat\n鞋\tC#\n", [("red shoe", "blue hat"), ("鞋", "C#")]),
        ("#ai\tpost\n#ml\tblog\n", [("#ai", "post"), ("#ml", "blog")]),
        ("a,b\n#c,d\n# e\n", [("a", "b"), ("#c", "d"), "3: wrong_column_count"]),
        ("# Nodes: 2\n# From\tTo\r\n0\t1\r\n", [("0", "1")]),
        ("%%MatrixMarket matrix coordinate\n% note\n9 9 1\n1 2 0.5\n", [("1", "2")]),
        ("Edge list\n1,2\n3,4\n", [("1", "2"), ("3", "4")]),
        ("My friends\n\nann,bob\ncy,di\n", [("ann", "bob"), ("cy", "di")]),
        ("ORCL\tPAR1\n", [("ORCL", "PAR1")]),
        ("[1],[2]\n{a},{b}\n", [("[1]", "[2]"), ("{a}", "{b}")]),
        ("1,2,3\t4\n5,6\t7\n", [("1,2,3", "4"), ("5,6", "7")]),
        ("src,dst\na|b,c|d\ne|f,g|h\n", [("a|b", "c|d"), ("e|f", "g|h")]),
        ("a,\n,b\n", [("a", None), (None, "b")]),
        ("a\tb\n\tred shoe\n\tblue hat\n", [("a", "b"), (None, "red shoe"), (None, "blue hat")]),
        ("a\t\nb\t\n", [("a", None), ("b", None)]),
    ],
)
def test_the_first_rows_are_data_unless_shown_otherwise(reader, content, rows):
    assert reader.rows(content) == rows


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("7\n1,2\n3,4\n", ["1: wrong_column_count", ("1", "2"), ("3", "4")]),
        ("7\n\n1,2\n3,4\n", ["1: wrong_column_count", ("1", "2"), ("3", "4")]),
        ("ann\nbob,cy\ndi,ed\n", ["1: wrong_column_count", ("bob", "cy"), ("di", "ed")]),
        ("1,2\nx,y\n3,4\n", [("1", "2"), ("x", "y"), ("3", "4")]),
        ("ann,5\nx,y\n3,4\n", [("ann", "5"), ("x", "y"), ("3", "4")]),
        ("1,2\noops\n\n3,4\n", [("1", "2"), "2: wrong_column_count", ("3", "4")]),
        ("1,2,3\n4,5\n6,7\n", ["1: wrong_column_count", ("4", "5"), ("6", "7")]),
        ("src,dst\na,b,c\nd\n", ["2: wrong_column_count", "3: wrong_column_count"]),
        ("src,dst\na,b\n\ufeffsrc,dst\nc,d\n", [("a", "b"), "3: repeated_header", ("c", "d")]),
    ],
)
def test_a_bad_line_is_reported_and_costs_no_other(reader, content, rows):
    assert reader.rows(content) == rows


def test_a_bad_row_keeps_the_start_of_its_text(reader):
    good, bad = reader.records("1,2\n" + "é" * 5000 + "\n")
    assert (good["text"], bad["text"]) == (None, "é" * 300)


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ('"a,b","say ""hi"""\n', [("a,b", 'say "hi"')]),
        ('a,5" nail\nb,6" nail\n', [("a", '5" nail'), ("b", '6" nail')]),
        ('a,"two\n\nlines"\nb\n', [("a", "two\n\nlines"), "5: wrong_column_count"]),
        ('"a\nb","c\nd"\ne,f\n', [("a\nb", "c\nd"), ("e", "f")]),
        ('"a \\"b\\", c",d\n', [('a "b", c', "d")]),
        ('"a \\", b","5\\""\n"x\\\\\\"",y\n', [('a ", b', '5"'), ('x\\"', "y")]),
        ('a,"\\"b\\"\nc"\n', [("a", '"b"\nc')]),
        ('"C:\\","D:\\"\n"a\\""b",c\n', [("C:\\", "D:\\"), ('a\\"b', "c")]),
        ('a,"b\nc,d\n', ["2: bad_quotes", ("c", "d")]),
        ('a,"b\n"c","d"\n', ["2: bad_quotes", ("c", "d")]),
    ],
)
def test_quotes(reader, body, rows):
    assert reader.rows("src,dst\n" + body) == rows


def test_stray_quotes_never_swallow_rows(reader):
    content = 'src,dst\na,"b\nc\ne,f\ng,5"\n'
    with pytest.raises(InputError, match=r"(?s)line 2: .* line 5 closes.*quotes: false"):
        reader.rows(content)
    assert reader.rows(content, quotes=True) == [("a", "b\nc\ne,f\ng,5")]
    assert reader.rows(content, quotes=False) == [
        ("a", '"b'),
        "3: wrong_column_count",
        ("e", "f"),
        ("g", '5"'),
    ]


def test_quotes_can_be_ordinary_characters(reader):
    assert reader.rows('"a"\t"b\n', quotes=False) == [('"a"', '"b')]


def test_a_late_line_break_in_a_cell_is_never_cut_silently(reader):
    top = "a,b\n" * 2000
    content = top + 'c,"d\ne"\nf,g\n'
    assert reader.rows(content, split_bytes=5000)[-2:] == [("c", "d\ne"), ("f", "g")]
    with pytest.raises(InputError, match=r"(?s)line 2001.*quotes: true"):
        reader.rows(content, split_bytes=len(top) + 2)
    assert reader.rows(content, split_bytes=len(top) + 2, quotes=True)[-2] == ("c", "d\ne")


def test_the_last_column_may_be_optional(reader):
    weighted = EDGE | {"weight": 2}
    assert reader.rows("1\t2\n3\t4\t0.5\n", weighted) == [("1", "2", None), ("3", "4", "0.5")]
    assert reader.rows("1\t2\n" * 2000 + "3\t4\t0.5\n", weighted)[-1] == ("3", "4", "0.5")
    assert reader.rows("1\t2\n3\t4\t0.5\n" * 2) == [("1", "2"), ("3", "4")] * 2
    assert reader.rows("a,b\nSmith, J,c\n" * 2)[1] == "2: wrong_column_count"


@pytest.mark.parametrize(
    "content", ["", "\ufeff", "\n\n", "# nothing\n", "src,dst", "src,dst\n,\n", gzip.compress(b"", mtime=0)]
)
def test_a_file_with_no_rows_has_no_splits(reader, content):
    assert reader.plan(content).splits == []
    assert reader.plan(content, {"src": "src", "dst": "dst"}).splits == []


@pytest.mark.parametrize("content", ["1,2;3\n4,5;6\n", "u1,i1,a|b\nu2,i2,c|d\n", "a|b,c|d\ne|f,g|h\n"])
def test_two_separators_that_fit_alike_stop_the_run(reader, content):
    with pytest.raises(InputError, match=r"(?s)edges.txt: .* at each comma.*Set separator"):
        reader.plan(content)


def test_a_comma_in_a_name_or_a_decimal_is_no_second_separator(reader):
    assert reader.rows("Smith, J;a\nLee, K;b\n") == [("Smith, J", "a"), ("Lee, K", "b")]
    assert reader.rows("a;0,5\nb;1,5\n") == [("a", "0,5"), ("b", "1,5")]


def test_settings_replace_guesses(reader):
    assert reader.rows("user,item\n", header=False) == [("user", "item")]
    assert reader.rows("1,2\n3,4\n", header=True) == [("3", "4")]
    assert reader.rows("1,2;3\n", separator="comma") == [("1", "2;3")]
    assert reader.rows("1,2\n3,4\n", skip_rows=1) == [("3", "4")]
    assert reader.rows("# a,b\nc,d\n", skip_rows=0) == [("# a", "b"), ("c", "d")]
    assert reader.rows("鞋,帽\n".encode("gbk"), encoding="gbk") == [("鞋", "帽")]
    assert reader.rows("1 2, 3\n\n# 4\n", {"items": 0}, format="lines") == [("1 2, 3",), ("# 4",)]


def test_a_comment_may_name_the_columns(reader):
    assert reader.rows("# graph\n# To\tFrom\n1\t2\n", {"src": "From", "dst": "To"}) == [("2", "1")]


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (CLEAN, {"src": "form"}, 'Did you mean "from"'),
        (CLEAN, {"dst": 3}, "dst is column 3"),
        ("id,id\n1,2\n", {"src": "id"}, "0 or 1"),
        (",src,dst\n0,a,b\n", EDGE, "row numbers"),
        ("a,b\nsrc,dst\nc,d\n", EDGE, "skip_rows: 1"),
        ("a,b\n鞋子,帽子\n".encode("gbk"), EDGE, "line 2: .* encoding"),
        (b"a,b\n" * 300_000 + "café,x\n".encode("cp1252"), EDGE, "line 300001: .* encoding"),
        (CLEAN.encode("utf-16")[:-1], EDGE, "line 4: .* encoding"),
        (b"a,b\n" * 5000 + bytes(10), EDGE, "line 5001: holds a zero byte"),
        (pickle.dumps([(1, 2)]), EDGE, "Python pickle"),
        (bytes(range(1, 100)) * 2 + bytes(5), EDGE, "binary"),
        (b'[\n {"src": 1}\n]', EDGE, "one whole object a line"),
        *[(DIALECTS[name][:-6], EDGE, "truncated") for name in ("gzip", "bzip2", "xz", "deflate", "zstd", "lz4")],
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(reader, content, columns, message):
    with pytest.raises(InputError, match=f"(?s)edges.txt.*{message}"):
        reader.rows(content, columns)


def test_a_huge_line_is_refused(reader):
    with pytest.raises(InputError, match="limit of 16 MiB"):
        reader.plan(b"a,b\n" + b"x" * (17 << 20))


@pytest.mark.parametrize("separator", ["\x01", "\t", ","])
def test_the_null_of_hive_and_databases_is_an_empty_cell(reader, separator):
    content = "1,a\n\\N,b\n2,\\N\n\\N,\\N\n\\N1,c\n".replace(",", separator)
    assert reader.rows(content) == [("1", "a"), (None, "b"), ("2", None), (None, None), ("\\N1", "c")]


@pytest.mark.parametrize("separator", [" ", ","])
def test_networkx_attributes_are_not_split(reader, separator):
    attributes = ["{'weight': 3, 'kind': 'x'}", "{}", "{'kind': 'a, b', 'weight': np.float64(0.5)}", "{'n_weight': 2}"]
    content = "".join(separator.join([str(node), "(0, 1)", each]) + "\n" for node, each in enumerate(attributes))
    rows = reader.rows(content, EDGE | {"weight": "weight"})
    assert rows == [("0", "(0, 1)", "3"), ("1", "(0, 1)", None), ("2", "(0, 1)", "0.5"), ("3", "(0, 1)", None)]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1 2 3\n4 2\n", {}),
        ("#script.py\n# GMT today\n# \n1 2 3 \r\n\n2\n3\n4 2", {}),
        ("user_id\titems\n1\t2 3\n4\t2\n", {}),
        ("1: 2, 3\n4: 2\n5:\n", {}),
        ("a,b\n1,\"['2', '3']\"\n4,[2]\n", {"header": True}),
        ("1,2,3\n4,2,\n", {"separator": "comma"}),
        (gzip.compress(b"1 2 3\n4 2\n", mtime=0), {"separator": "space"}),
    ],
)
def test_an_adjacency_list_has_a_row_for_each_neighbour(reader, content, options):
    assert reader.rows(content, format="adjacency", split_bytes=4, **options) == [("1", "2"), ("1", "3"), ("4", "2")]


def test_an_adjacency_list_keeps_its_lines_and_its_missing_nodes(reader):
    records = reader.records("ann lee\tred shoe\tC#\n\n\that\n\\N\tcap\n", format="adjacency", separator="tab")
    found = [(row["line"], row["src"], row["dst"]) for row in records]
    assert found == [(1, "ann lee", "red shoe"), (1, "ann lee", "C#"), (3, None, "hat"), (4, None, "cap")]
    assert reader.rows("#ai it's\n\t1 2\n", format="adjacency") == [("#ai", "it's"), (None, "1"), (None, "2")]


@pytest.mark.parametrize("codec", ["snappy", "lzo", "lz4"])
def test_hadoops_block_codecs_are_refused_with_a_way_out(reader, codec):
    packed = pa.compress(CLEAN.encode(), "snappy", asbytes=True)
    reader.path = reader.path.with_name(f"part-00000.{codec}")
    with pytest.raises(InputError, match=f"(?s)Hadoop's {codec} codec.*hdfs dfs -text"):
        reader.plan(len(CLEAN).to_bytes(4) + len(packed).to_bytes(4) + packed)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "1," * 1_000_000 + "1\n", "1,000,001 columns, and the limit is 50,000"),
        (lambda: "[" + "1," * 60_000 + "1]\n", "limit is 50,000"),
        (lambda: gzip.compress(b"\n" * 2_000_000), "limit of 250,000 blank lines"),
        (lambda: gzip.compress(b"1,2\n" + (b" " * 99 + b"\n") * 200_000), "blank lines .* limit of 16 MiB"),
    ],
)
def test_input_past_a_limit_is_refused(reader, make, message):
    with pytest.raises(InputError, match=message):
        reader.rows(make())


def test_long_runs_of_spaces_are_padding(reader):
    """So long that a pattern which backtracks over them would not finish."""
    gap = " " * 900_000
    assert reader.rows(f"1{gap}2\n3 4\n") == [("1", "2"), ("3", "4")]
    assert reader.rows(f'src,dst\na{gap}b,"c\nd"\n') == [(f"a{gap}b", "c\nd")]
    assert reader.rows(f"1\t2026-03-25 12:00{gap}x\n", {"time": 1}) == ["1: bad_time"]
