"""What a run requires of each type's IDs, wherever they appear."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.errors import InputError
from graphmill.ingest.read.ids import plan_node_list, read_listed
from graphmill.ingest.read.integers import is_rounded, parse_floats, rounded_ranges
from graphmill.ingest.read.rules import IdRule
from graphmill.ingest.sources import RunInput


@dataclass(frozen=True)
class DeletedNumbers:
    """The text IDs under `delete` that are whole numbers, and so may turn up in another spelling."""

    key: str
    written: pa.Array
    plain: pa.Array  # the same IDs, written as integers
    has_floats: bool
    rounded: pa.Array  # those that have lost digits, and are not listed in full as well

    def check_rounding(self, ids: pa.Array, url: str, lines: pa.Array) -> None:
        """Stop at an ID that would stay published because it, or its entry in the list, has lost digits."""
        found = []
        if len(self.rounded):
            kept = _unlisted(ids.filter(_plain(ids).is_valid()), self.written)
            found = [(kept[at], self.rounded[entry]) for entry, at in _covered(self.rounded, _plain(kept))[:1]]
        if len(kept := _unlisted(_rounded(ids), self.written)):
            found += [(kept[at], self.written[entry]) for at, entry in _covered(kept, self.plain)[:1]]
        for value, listed in found:
            raise InputError(
                f'{_place(url, lines[pc.index(ids, value).as_py()])}: "{value}" would be published, though {self.key} '
                f'lists "{listed}". One of them has lost digits as a float, and they may be the same ID.\n'
                "Export that column again as integers or text, or list both spellings."
            )

    def check_spellings(self, ids: pa.Array, url: str, lines: pa.Array) -> None:
        """Stop at an ID that would stay published only because `12003.0` is not `12003`."""
        is_digits = pc.ascii_is_decimal(ids)
        if not self.has_floats and pc.all(is_digits, min_count=0).as_py():
            return
        plain = _plain(ids) if self.has_floats else parse_floats(ids).cast(pa.string())
        if plain.null_count == len(plain):
            return
        same_numbers = pc.index_in(plain, self.plain, skip_nulls=True)
        missed = pc.and_not(same_numbers.is_valid(), pc.is_in(ids, self.written))
        if (at := pc.index(missed, True).as_py()) >= 0:
            listed = self.written[same_numbers[at].as_py()]
            raise InputError(
                f'{_place(url, lines[at])}: "{ids[at]}" would be published, though {self.key} lists "{listed}". '
                "As text, these are two IDs.\n"
                f"Set id_type: {{{self.key.partition('.')[2]}: int}} to make them one, or list both spellings."
            )


@dataclass(frozen=True)
class TypeRule:
    type: str
    ids: IdRule
    deleted: DeletedNumbers | None

    def for_deleting(self) -> "TypeRule":
        """The rule for the delete list itself, which may name IDs that no node can have."""
        return TypeRule(self.type, IdRule(self.ids.integer), None)


def type_rules(inputs: RunInput) -> dict[str, TypeRule]:
    """Call it once every file and query has shown which types are integers."""
    config, rules = inputs.config, {}
    for kind in config.id_types:
        ids = IdRule(kind in inputs.integer_types, config.max_id_of(kind) if kind in config.node_types else None)
        deleted = _deleted_numbers(inputs, kind) if kind in config.delete and not ids.integer else None
        rules[kind] = TypeRule(kind, ids, deleted)
    return rules


def _deleted_numbers(inputs: RunInput, kind: str) -> DeletedNumbers | None:
    def numbers() -> Iterator[pa.Array]:
        for split in plan_node_list(inputs.lists[f"delete.{kind}"], "delete", kind, inputs.config.delete[kind]):
            for batch in read_listed(split, integer=False):
                yield batch["id"].filter(_plain(batch["id"]).is_valid())
                yield _rounded(batch["id"])

    written = pa.chunked_array(numbers(), pa.string()).unique()
    if not len(written):
        return None
    plain, rounded = _plain(written), _rounded(written)
    rounded = _unlisted(rounded, rounded.take(_covered(rounded, plain)[:, 0]))
    return DeletedNumbers(f"delete.{kind}", written, plain, plain != written, rounded)


def _place(url: str, line: pa.Scalar) -> str:
    return f"{url} line {line}" if line.is_valid else url


def _unlisted(ids: pa.Array, listed: pa.Array) -> pa.Array:
    return ids.filter(pc.invert(pc.is_in(ids, listed))) if len(ids) else ids


def _rounded(ids: pa.Array) -> pa.Array:
    """Those that have lost digits as floats. Without a point or a plus, `12e45` is more likely a hash."""
    ids = ids.filter(pc.or_(pc.match_substring(ids, "."), pc.match_substring(ids, "+")))
    return ids.filter(is_rounded(ids))


def _covered(rounded: pa.Array, plain: pa.Array) -> np.ndarray:
    """Pairs of positions: a rounded float, and an integer that it may stand for."""
    values = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
    order, (low, high) = np.argsort(values), rounded_ranges(rounded)
    first = np.searchsorted(values[order], low)
    found = np.flatnonzero(np.append(values[order], np.nan)[first] <= high)
    return np.column_stack([found, order[first[found]]])


def _plain(ids: pa.Array) -> pa.Array:
    """Drop the fraction of a whole float. Digits stay as they are, since `07` is a text ID of its own."""
    return pc.if_else(pc.match_substring_regex(ids, r"^-?\d+$"), ids, parse_floats(ids).cast(pa.string()))
