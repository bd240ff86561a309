"""Rules that match nothing in the catalogue, or only nearly match. They stop a run before it trains.

A new rule that matches nothing is a mistake. One that the live version already has is not, as when a promotion has
ended, so that is only a warning.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphmill.config.conditions import Condition, Limits, describe_where, named_values
from graphmill.config.schema import Config
from graphmill.config.topk import TopK
from graphmill.errors import InputError
from graphmill.ingest.catalogue import apply_condition, rows_meeting
from graphmill.ingest.findings import Finding, explain_findings
from graphmill.ingest.read.conditions import near_misses
from graphmill.ingest.read.values import (
    FALSE,
    SEPARATORS,
    TRUE,
    Values,
    is_list,
    is_truth,
    key_of,
    keys_for,
    split_cell,
)
from graphmill.runtime.arrays import Array
from graphmill.store.manifest import VersionManifest
from graphmill.store.run import Plan, home_of
from graphmill.store.versions import Versions

log = logging.getLogger(__name__)

_WIDESPREAD = 0.1  # of a column's cells
_COMPARED_VALUES = 20_000


class _Doubt(NamedTuple):
    message: str
    is_certain: bool = False  # it stops a run even if the live version has the rule


_Doubts = Iterator[tuple[str, Any, _Doubt]]  # each with its key in the list, and with what identifies its rule


def check_rules(config: Config, models: Collection[str], tables: Mapping[str, pa.Table]) -> None:
    _enforce(config, models, lambda settings: _doubts_about_columns(config, settings, tables))


def check_pins(config: Config, models: Collection[str], indices: Callable[[str, pa.Array], Array]) -> None:
    """`indices` gives those of a type's nodes by ID, or -1."""

    def doubts(settings: TopK) -> _Doubts:
        for place in np.flatnonzero(indices(settings.to, pa.array(settings.pin)) < 0) if settings.pin else ():
            pin, kind = settings.pin[place], settings.to
            yield "pin", pin, _Doubt(f"no {kind} has the ID {pin!r}. Correct it, or add it to nodes.{kind}.")

    _enforce(config, models, doubts)


def _enforce(config: Config, models: Collection[str], doubts_about: Callable[[TopK], _Doubts]) -> None:
    doubts = []
    for model in models:
        for name, settings in config.models[model].topk.items():
            place = f"models.{model}.topk.{name}"
            try:
                doubts += [(f"{place}.{key}", rule, doubt) for key, rule, doubt in doubts_about(settings)]
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
    if not doubts:
        return
    live, findings = _live_plan(config), []
    lists = [each for model in live.config.models.values() for each in model.topk.values()] if live else []
    established = [rule for each in lists for rule in _rules_of(each)]
    for key, rule, doubt in doubts:
        if doubt.is_certain or rule not in established:
            findings.append(Finding("unmatched_rules", f"{key}: {doubt.message}"))
        else:
            log.warning("%s: %s", key, doubt.message)
    if lines := explain_findings(findings, config.validation):
        raise InputError("\n".join(lines))


def _live_plan(config: Config) -> Plan | None:
    versions = Versions(home_of(config))
    live = versions.history().live
    manifest = VersionManifest.find_intact(versions.folder(live) / "manifest.json") if live else None
    return Plan.find_intact(versions.home / f"{manifest.run}/plan.json") if manifest else None


def _rules_of(settings: TopK) -> Iterator[Any]:
    """What identifies each."""
    for where in settings.conditions.values():
        yield from (where, *where.items())
    yield from (*settings.pin, *((column,) for column in (*settings.max_per, *settings.same)))


def _doubts_about_columns(config: Config, settings: TopK, tables: Mapping[str, pa.Table]) -> _Doubts:
    for key, where in ((key, where) for key, where in settings.conditions.items() if where):
        table, nodes = tables[settings.to], config.nodes[settings.to]
        found: list[tuple[str, Any, _Doubt]] = []
        for column, condition in where.items():
            doubts = _Column(config, settings.to, table, column).doubts_about_condition(condition)
            found += [(f"{key}.{column}", (column, condition), each) for each in islice(doubts, 1)]
        if not rows_meeting(table, nodes, where).any():
            fault = f"no {settings.to} meets the conditions that {describe_where(where)}"
            hints = "".join(f"\n{doubt.message}" for *_, doubt in found) or "\nCorrect or widen them."
            if key == "where":
                raise InputError(f"where: {fault}, so every list would be empty.{hints}")
            found = found or [(key, where, _Doubt(f"{fault}. Correct or widen them."))]
        yield from found
    for (kind, column), key in settings.columns.items():
        if column in settings.same or column in settings.max_per:
            for doubt in islice(_Column(config, kind, tables[kind], column).doubts_about_sharing(), 1):
                yield key, (column,), doubt
    for column in settings.same:
        owners, targets = (_Column(config, kind, tables[kind], column) for kind in (settings.from_, settings.to))
        if owners.spellings.keys().isdisjoint(targets.spellings):
            raise InputError(
                f"same: no {settings.from_} shares a value with any {settings.to}, so every list would be empty.\n"
                f"{owners.examples} {targets.examples}"
            )


def _is_surely_several(cell: str) -> bool:
    return "|" in cell or is_list(cell)


class _Column:
    """Of one type's catalogue. Its doubts come with the most telling first."""

    def __init__(self, config: Config, kind: str, table: pa.Table, name: str) -> None:
        self._kind, self._name, self._table, self._settings = kind, name, table, config.nodes[kind]
        self._cells = table[f"column {name}"].combine_chunks()
        self._values = Values.of(self._cells)
        self.spellings = self._values.spellings()

    @property
    def examples(self) -> str:
        shown = ", ".join(map(repr, sorted(islice(self.spellings.values(), _COMPARED_VALUES))[:5]))
        values = f"values such as {shown}" if shown else "no values"
        return f'The column "{self._name}" of nodes.{self._kind} has {values}.'

    def doubts_about_condition(self, condition: Condition) -> Iterator[_Doubt]:
        wanted = named_values(condition)
        matching = keys_for(wanted)
        cells = self._cells_with_several().items() if wanted else ()
        if hiding := [cell for cell, keys in cells if matching & keys and key_of(cell) not in matching]:
            yield self._needs_bags(hiding[0])
        for value, found, has_match in near_misses(condition, self.spellings):
            yield _Doubt(
                f"{value!r} does not match {found!r}. Give the values as the catalogue spells them.", not has_match
            )
        if any(map(is_truth, wanted)) and (
            counts := [key for key in self.spellings if re.fullmatch(r"[2-9]|\d\d+", key)]
        ):
            yield _Doubt(
                f"true and false match only 1 and 0, and the column also has {counts[0]}. Use min: 1 or max: 0."
            )
        unmatched = [value for value in wanted if value and keys_for([value]).isdisjoint(self.spellings)]
        others = [key for key in islice(self.spellings, _COMPARED_VALUES) if key not in matching]
        for value in unmatched[:100]:
            for nearest in get_close_matches(key_of(value), others, 1, 0.8):
                yield _Doubt(f"no {self._kind} has {value!r}. Did you mean {self.spellings[nearest]!r}?")
        # That nothing is discontinued, say, is no mistake in a column of truths.
        has_opposite = (
            isinstance(condition, Limits) and all(map(is_truth, wanted)) and {TRUE, FALSE} & self.spellings.keys()
        )
        if wanted and len(unmatched) == len(wanted) and not has_opposite:
            yield _Doubt(f"no {self._kind} has {' or '.join(map(repr, wanted))}. {self.examples}")
        if isinstance(condition, Limits) and condition.bounds:
            yield from self._doubts_about_range(condition)

    def _doubts_about_range(self, condition: Limits) -> Iterator[_Doubt]:
        unreadable = np.flatnonzero(apply_condition(self._table, self._settings, self._name, condition).unreadable)
        if len(unreadable):
            cell, line = (self._table[name][int(unreadable[0])].as_py() for name in (f"column {self._name}", "line"))
            what = "date" if isinstance(condition.bounds[0], str) else "number"
            yield _Doubt(
                f"{', '.join(self._settings.path)} line {line}: {cell!r} is no {what}, and so is in no range. The "
                f"column has {len(unreadable):,} like it. Correct or empty them, or name them under not.",
                len(unreadable) > _WIDESPREAD * len(self._values.rows),
            )

    def doubts_about_sharing(self) -> Iterator[_Doubt]:
        """For `same` and `max_per`."""
        if not self.spellings:
            yield _Doubt(f"{self.examples} Fill it in, or name another.")
        cells = self._cells_with_several()
        yield from map(self._needs_bags, filter(_is_surely_several, cells))
        # A comma may be part of a name. It parts values if that is common, and each of those is in another cell too.
        counts = Counter([*self.spellings, *(key for keys in cells.values() for key in keys)])
        parted = [cell for cell, keys in cells.items() if all(counts[key] > 1 for key in keys)]
        if parted and self._values.rows_matching(parted).sum() > _WIDESPREAD * len(self._values.rows):
            yield self._needs_bags(parted[0])

    def _cells_with_several(self) -> dict[str, set[str]]:
        """The cells of a column of text that look as if they had several values, with the keys of those."""
        found = {}
        for cell in () if pa.types.is_nested(self._cells.type) else self.spellings.values():
            separator = next((each for each in SEPARATORS if each in cell), "")
            if (separator and not re.fullmatch(r"[-+]?[\d.]+,\d+", cell)) or is_list(cell):
                found[cell] = set(map(key_of, split_cell(cell, separator))) - {""}
        return found

    def _needs_bags(self, cell: str) -> _Doubt:
        num_alike = self._values.rows_matching(filter(_is_surely_several, self._cells_with_several())).sum()
        return _Doubt(
            f"{cell!r} is taken for one value. If it is several, set nodes.{self._kind}.bags: [{self._name}].",
            bool(num_alike > _WIDESPREAD * len(self._values.rows)),
        )
