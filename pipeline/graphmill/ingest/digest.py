"""One number for what the tables of nodes say, whatever their files, their order and their other columns."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import hash_nodes, scramble
from graphmill.spark.exchange import Exchange
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import read_table


def digest_tables(exchange: Exchange, root: Location, *tables: list[Part]) -> int:
    """The sum of the hashes of all rows. A row's hash also depends on which of the `tables` it is in."""
    parts = [(number, part) for number, table in enumerate(tables) for part in table]
    return sum(exchange.for_each(parts, partial(_digest_part, root), int)) % 2**64


def _digest_part(root: Location, item: tuple[int, Part]) -> int:
    number, table = item[0], read_table(root, item[1])
    hashes = scramble(_hash_texts(table["id"]) + table["type"].to_numpy().astype(np.uint64))
    if "name" in table.column_names:  # features
        values = pc.list_flatten(table["values"]).to_numpy().astype(np.float32).view(np.uint32)
        hashes = scramble(hashes + _hash_texts(table["name"]))
        hashes = scramble(hashes + _hash_lists(table["values"], values.astype(np.uint64)))
        hashes = scramble(hashes + _hash_lists(table["tokens"], _hash_texts(pc.list_flatten(table["tokens"]))))
    return int(scramble(hashes + np.uint64(number)).sum())


def _hash_texts(texts: pa.ChunkedArray) -> Array:
    return hash_nodes(np.zeros(1, int), texts.cast(pa.large_string()).combine_chunks())


def _hash_lists(lists: pa.ChunkedArray, entries: Array) -> Array:
    """`entries` has a hash for each entry of the lists, in which their order counts."""
    lengths = pc.list_value_length(lists).to_numpy()
    rows = np.arange(len(lists)).repeat(lengths)
    places = np.arange(len(entries)) - (lengths.cumsum() - lengths)[rows]
    hashes = np.zeros(len(lists), np.uint64)
    np.add.at(hashes, rows, scramble(entries + scramble(places)))
    return hashes
