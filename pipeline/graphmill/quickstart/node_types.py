"""Whether an edge list that was given no node types joins two kinds of node, such as users and items."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import Relation
from graphmill.errors import InputError, printable
from graphmill.ingest.read import Split, list_files, plan_splits, read_split
from graphmill.ingest.read.endpoints import are_user_and_item
from graphmill.ingest.read.table import shorten
from graphmill.runtime.arrays import Array

_ROWS = 1_000_000  # that are read
_MIN_LOOPS = 3  # that chance would give. Fewer say nothing
_CHANCE_FACTOR = 3  # within which a count of loops is put down to chance
_MIN_COUNTED = 100  # IDs. Fewer may have no gap by chance
_MAX_LIKENESS = 0.9  # of the two columns' largest IDs, and of their numbers of IDs


def require_one_kind(relation: Relation) -> None:
    """Stop if nodes of two kinds would be taken for one because they have the same ID."""
    if not (found := _first_rows(relation)):
        return
    split, ends = found
    shared = ends["src"].filter(pc.is_in(ends["src"], ends["dst"]))
    if len(shared) and (sign := _sign_of_two_kinds(split, ends)):
        raise InputError(
            f'{split.file.url}: {sign}, and both have the ID "{printable(shorten(str(shared[0])))}", which would be '
            "one node.\nKeep them apart with --src-type user --dst-type item, or other names. If they are one kind, "
            "say so with --src-type node --dst-type node. In Python these are src_type and dst_type."
        )


def _sign_of_two_kinds(split: Split, ends: pa.Table) -> str | None:
    positions = {role.name: role.position for role in split.roles}
    names = [end if (at := positions[end]) is None else split.table.names[at] for end in ("src", "dst")]
    if are_user_and_item(*names):
        return f"the columns {' and '.join(map(printable, names))} seem to hold users and items"
    with suppress(pa.ArrowInvalid):
        sources, targets = (ends[end].cast(pa.int64()).to_numpy() for end in ("src", "dst"))
        if _are_numbered_apart(sources, targets):
            return f"the columns seem to number two kinds of node, up to {sources.max():,} and {targets.max():,}"
    return None


def _are_numbered_apart(sources: Array, targets: Array) -> bool:
    """A graph has far fewer loops than chance would give, or far more. User 7 takes item 7 only by chance."""
    (src_ids, src_rows), (dst_ids, dst_rows) = (np.unique(each, return_counts=True) for each in (sources, targets))
    sizes = [(len(src_ids), len(dst_ids)), (src_ids[-1], dst_ids[-1])]
    if any(min(pair) >= _MAX_LIKENESS * max(pair) for pair in sizes):
        return False
    _, in_src, in_dst = np.intersect1d(src_ids, dst_ids, assume_unique=True, return_indices=True)
    by_chance, loops = src_rows[in_src] @ dst_rows[in_dst] / len(sources), (sources == targets).sum()
    if by_chance >= _MIN_LOOPS:
        return bool(by_chance / _CHANCE_FACTOR <= loops <= by_chance * _CHANCE_FACTOR)
    # Too sparse for loops to tell. In a tree, both columns count up with no gap too, but one is always the higher.
    # So they do in a crawl, which numbers the targets as it finds them.
    are_counted = all(
        len(ids) >= _MIN_COUNTED and ids[0] <= 1 and (np.diff(ids) == 1).all() for ids in (src_ids, dst_ids)
    )
    is_tree = (sources >= targets).all() or (sources <= targets).all()
    is_crawl = np.diff(np.maximum.accumulate(targets)).max(initial=0) <= 1
    return bool(are_counted and not (is_tree or is_crawl) and loops <= _MIN_LOOPS * _CHANCE_FACTOR)


def _first_rows(relation: Relation) -> tuple[Split, pa.Table] | None:
    """The first split, and the IDs of the first rows as text. The run says what is wrong with a file."""
    batches, first, rows = [], None, 0
    with suppress(InputError):
        for split, batch in _batches(relation):
            first, rows = first or split, rows + len(batch)
            batches.append(pa.record_batch({end: batch[end].cast(pa.string()) for end in ("src", "dst")}).drop_null())
            if rows >= _ROWS:
                break
    return (first, pa.Table.from_batches(batches)) if first else None


def _batches(relation: Relation) -> Iterator[tuple[Split, pa.RecordBatch]]:
    for file in (file for path in relation.path for file in list_files(path)):
        for split in plan_splits(file, relation, relation.columns).splits:
            yield from ((split, batch) for batch in read_split(split))
