"""One file of a shop's own lists, as rows of an owner, an entry, and a number that orders the owner's entries."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import Relation
from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read.by_line import parse_json
from graphmill.ingest.read.cells import NUMBER
from graphmill.ingest.read.endpoints import choose_endpoints
from graphmill.ingest.read.files import open_table
from graphmill.ingest.read.table import FileTable, Span, matching, numbered, shorten
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.store.inputs import InputFile

ENTRIES = pa.schema({"owner": pa.string(), "entry": pa.string(), "order": pa.float64()})  # no owner: the default list

_RANK = re.compile(r"(?i)(\w+[_ ])?(rank(ing)?|rnk|pos(ition)?|place|slot)|rn|row_?num(ber)?|order")
_SCORE = re.compile(r"(?i)(\w+[_ ])?(score|weight|rating|prob(ability)?|prediction|similarity|relevance|confidence)")
_DATE = re.compile(r"(?i)(\w+[_ ])?(date|day|dt)")
_FORM = "Give a row for each entry, best first, with the owner and then the entry."


class Wanted(NamedTuple):
    """The lists that a file should hold."""

    types: tuple[str, str]  # of the owners and of the entries
    log_columns: tuple[object, object]  # the log's columns for those
    is_entry: Callable[[pa.Array], Array]  # whether the log has each of these IDs as an entry


class ListFile(NamedTuple):
    entries: pa.Table  # with the columns `ENTRIES`
    reading: str = ""  # which columns were taken for what, where there was a choice


def read_list_file(file: InputFile, wanted: Wanted) -> ListFile:
    table = open_table(file, FileOptions(), {})
    if not (columns := _read_columns(file.url, table)):
        return ListFile(ENTRIES.empty_table())
    if neighbors := matching("neighbors", table.names):
        ids = [columns[at] for at in matching("id", table.names)]
        if not ids and len(columns[0]) > 1:
            raise InputError(f'{file.url} has the column "neighbors" and no column "id".\nName the owners\' column id.')
        return ListFile(_from_neighbors(file.url, ids[0] if ids else pa.nulls(1), columns[neighbors[0]]))
    return _from_rows(file.url, table.names, columns, wanted)


def _read_columns(url: str, table: FileTable) -> list[pa.Array]:
    """No column if there is no row."""
    batches = [rows for rows in table.read(Span(), range(len(table.names)), 0) if len(rows.line)] if table.names else []
    for rows in batches:
        for line in rows.line.filter(rows.problem.is_valid())[:1].to_pylist():
            raise InputError(f"{url} line {line}: cannot be read as a row.\n{_FORM} See: graphmill inspect FILE")
    return [pa.concat_arrays(list(parts)) for parts in zip(*(rows.cells for rows in batches), strict=True)]


def _from_neighbors(url: str, ids: pa.Array, neighbors: pa.Array) -> pa.Table:
    if not pa.types.is_nested(neighbors.type):  # a text file has them as JSON
        parsed = [parse_json(cell or "[]") for cell in _text(neighbors).to_pylist()]
        if not all(isinstance(each, list) and all(isinstance(entry, str) for entry in each) for each in parsed):
            raise InputError(f'{url}: the column "neighbors" does not hold lists of IDs, such as ["a", "b"].\n{_FORM}')
        neighbors = pa.array(parsed, pa.list_(pa.string()))
    owners = _text(ids).take(pc.list_parent_indices(neighbors))
    return pa.table([owners, _text(neighbors.flatten()), np.zeros(len(owners))], schema=ENTRIES)


def _from_rows(url: str, names: tuple[str, ...], columns: list[pa.Array], wanted: Wanted) -> ListFile:
    cells = {at: _text(each) for at, each in enumerate(columns) if not pa.types.is_nested(each.type)}

    def called(pattern: re.Pattern[str]) -> list[int]:
        return [at for at in cells if pattern.fullmatch(names[at])]

    for at in (at for at in called(_DATE) if len(cells[at].unique()) > 1):
        raise InputError(
            f'{url} seems to hold the lists of several dates, in the column "{shorten(names[at])}".\n'
            "Give each date a file or a folder, and put {date} in --against."
        )
    ranks, scores = called(_RANK), [at for at in called(_SCORE) if _numbers(cells[at]) is not None]
    others = [at for at in cells if at not in (*ranks, *scores, *called(_DATE))]
    if len(others) < 2:
        raise InputError(f"{url} has no two columns of IDs. Its columns are: {', '.join(names[:30])}.\n{_FORM}")
    if names == numbered(len(names)):
        owner, *rest = others
        ranks = [at for at in rest if len(rest) > 1 and _counts_rows(cells[owner], cells[at])][-1:]
        rest = [at for at in rest if at not in ranks]
        entry = max(rest, key=lambda at: wanted.is_entry(cells[at].unique()).sum())
    else:
        owner, entry = (others[at] for at in _named_ends(url, [names[at] for at in others], wanted))
    spare = [cells[at] for at in others if at not in (owner, entry, *ranks)]
    if len(cells[owner].unique()) == len(cells[owner]) and any(wanted.is_entry(each).mean() > 0.5 for each in spare):
        raise InputError(f"{url} seems to have a row for each owner, with a column for each entry.\n{_FORM}")

    order, how = np.zeros(len(cells[owner])), "in the order of the rows"
    for at in [*ranks, *scores][:1]:
        if (numbers := _numbers(cells[at])) is None:
            raise InputError(f'{url}: the column "{shorten(names[at])}" does not have a number in every row.\n{_FORM}')
        order, how = (numbers, f'by rising "{names[at]}"') if ranks else (-numbers, f'by falling "{names[at]}"')
    entries = pa.table([cells[owner], cells[entry], order], schema=ENTRIES).filter(cells[owner].is_valid())
    reading = f'the owner is the column "{names[owner]}", and the entries are "{names[entry]}", {how}'
    return ListFile(entries, reading if len(names) > 2 else "")


def _named_ends(url: str, names: list[str], wanted: Wanted) -> tuple[int, int]:
    """The columns with the log's own names, or else those that a relation between the two types would take."""
    in_log = [matching(column, names) if isinstance(column, str) else [] for column in wanted.log_columns]
    if all(in_log):
        return in_log[0][0], in_log[1][0]
    try:
        ends = choose_endpoints(url, names, Relation(path=[url], src_type=wanted.types[0], dst_type=wanted.types[1]))
    except InputError:
        raise InputError(
            f"{url}: it is unclear which columns are the owner and the entry, among: {', '.join(names[:30])}.\n"
            f"Name them {' and '.join(wanted.types)}, or leave out the others."
        ) from None
    return ends["src"], ends["dst"]


def _counts_rows(owners: pa.Array, cells: pa.Array) -> bool:
    """Whether the cells number each owner's rows, from 0 or from 1."""
    if (numbers := _numbers(cells)) is None or numbers.min() not in (0, 1) or numbers.max() > len(numbers):
        return False
    groups = pc.dictionary_encode(owners, null_encoding="encode").indices.to_numpy()
    places = (numbers - numbers.min()).astype(np.int64)
    are_distinct = len(np.unique(pair_keys(groups, places))) == len(places)
    return bool(are_distinct and (numbers % 1 == 0).all() and (places < np.bincount(groups)[groups]).all())


def _numbers(cells: pa.Array) -> Array | None:
    cells = pc.replace_substring(cells, ",", ".")  # a decimal comma
    if not pc.all(pc.match_substring_regex(cells, NUMBER), skip_nulls=False).as_py():
        return None
    numbers: Array = pc.ascii_ltrim(cells, "+").cast(pa.float64()).to_numpy()
    return numbers


def _text(cells: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)
