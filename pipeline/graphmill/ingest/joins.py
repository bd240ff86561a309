"""How far the tables that name nodes match the log. Each task keeps its own account, and the driver merges them."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from graphmill.errors import printable
from graphmill.ingest.findings import Finding
from graphmill.ingest.id_rules import TypeRule
from graphmill.ingest.id_sample import IdSample
from graphmill.ingest.matching import deletes_most, table_findings, twin_findings, unlike_findings
from graphmill.ingest.sources import RunInput
from graphmill.ingest.spelling import spelling_hashes

log = logging.getLogger(__name__)

_LOG = "log"  # in place of a config key, for the relations and the clicks together


class NearMiss(BaseModel):
    """An ID of the input that the delete list has in another spelling."""

    id: str
    listed: str
    place: str


class Joins(BaseModel):
    rows: Counter[str] = Counter()  # by the config key of a column of IDs
    samples: dict[str, dict[str, IdSample]] = {}  # by type, and then by table
    deleted: dict[str, set[str]] = {}  # by type: the deleted IDs that the input has
    near_misses: dict[str, NearMiss] = {}  # by type: the first

    def add(self, key: str, rule: TypeRule, ids: pa.Array, url: str, lines: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Take in a batch of the column `key`. Returns its IDs and their lines, without those that are deleted."""
        self.rows[key] += len(ids)
        if rule.ids.integer and not rule.has_tables:  # an integer has one spelling, and here nothing to join
            return ids, lines
        texts = ids.cast(pa.string())
        if ids.null_count:
            ids, texts, lines = (each.filter(texts.is_valid()) for each in (ids, texts, lines))
        hashes = spelling_hashes(texts)
        if found := rule.deleted.find(texts, hashes):
            kept = self._note_deleted(rule.type, found, texts, url, lines)
            ids, texts, lines = (each.filter(kept) for each in (ids, texts, lines))
            hashes = hashes[kept.to_numpy(zero_copy_only=False)]
        table = key if key.startswith(("nodes.", "features.")) else _LOG
        self.samples.setdefault(rule.type, {}).setdefault(table, IdSample()).add(texts, hashes, url)
        return ids, lines

    def find_near_misses(self, rule: TypeRule, ids: pa.Array, url: str, lines: pa.Array) -> None:
        """Among the IDs of rows that were only seen. These are not joined, but may still be published."""
        if len(ids) and len(rule.deleted):
            texts = ids.cast(pa.string())
            found = rule.deleted.find(texts, spelling_hashes(texts))
            if misses := {each: listed for each, listed in found.items() if each != listed}:
                self._note_deleted(rule.type, misses, texts, url, lines)

    def _note_deleted(self, kind: str, found: dict[str, str], ids: pa.Array, url: str, lines: pa.Array) -> pa.Array:
        """Returns which rows stay."""
        exact = [each for each, listed in found.items() if each == listed]
        self.deleted.setdefault(kind, set()).update(exact)
        for each, listed in found.items():
            if each != listed and kind not in self.near_misses:
                line = lines[pc.index(ids, each).as_py()].as_py()
                self.near_misses[kind] = NearMiss(id=each, listed=listed, place=f"{url} line {line}" if line else url)
        return pc.invert(pc.is_in(ids, pa.array(exact, pa.string())))

    def merge(self, other: Self) -> None:
        self.rows.update(other.rows)
        self.near_misses = other.near_misses | self.near_misses
        for kind, ids in other.deleted.items():
            self.deleted.setdefault(kind, set()).update(ids)
        for kind, samples in other.samples.items():
            for table, sample in samples.items():
                self.samples.setdefault(kind, {}).setdefault(table, IdSample()).merge(sample)

    def findings(self, inputs: RunInput) -> Iterator[Finding]:
        for kind, miss in self.near_misses.items():
            yield Finding(
                "deleted_spelling",
                f'{miss.place}: "{printable(miss.id)}" would be published, though delete.{kind} has had '
                f'"{printable(miss.listed)}". As text, these are two IDs. Add the ID to the list as the input '
                f"spells it, or set id_type: {{{kind}: int}} if they are all numbers.",
            )
        for kind, samples in self.samples.items():
            if not (in_log := samples.get(_LOG)):
                continue
            yield from twin_findings(kind, in_log)
            yield from deletes_most(kind, len(self.deleted.get(kind, ())), in_log.estimated_count, "the input")
            for table in (table for table in samples if table != _LOG):
                yield from table_findings(table, samples[table], in_log, _must_join(inputs, table, kind))
            if not self.deleted.get(kind) and kind not in self.near_misses:
                listed = {each: url for url, ids in inputs.requests[kind].items() for each in ids.to_pylist()}
                yield from unlike_findings(f"delete.{kind}", list(listed), next(reversed(listed.values()), ""), in_log)

    def log_deleted(self, rules: Mapping[str, TypeRule]) -> None:
        for kind, rule in rules.items():
            if listed := len(rule.deleted):
                found = len(self.deleted.get(kind, ()))
                log.info("delete.%s: found %s of %s deleted IDs in the input", kind, f"{found:,}", f"{listed:,}")


def _must_join(inputs: RunInput, table: str, kind: str) -> bool:
    """A catalogue of which only the IDs are read may be just a list of new nodes."""
    config = inputs.config
    models = (model for model in config.models.values() if not model.shadow)
    ruled = (ruled for model in models for each in model.topk.values() for ruled, _ in each.columns)
    return table.startswith("features.") or bool(config.nodes[kind].title) or kind in ruled
