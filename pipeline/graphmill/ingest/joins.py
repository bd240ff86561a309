"""How far the tables that name nodes match the log. Each task keeps its own account, and the driver merges them."""

import logging
from collections.abc import Iterator, Mapping
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from graphmill.ingest.findings import Finding
from graphmill.ingest.id_rules import TypeRule
from graphmill.ingest.sources import RunInput

log = logging.getLogger(__name__)


class Joins(BaseModel):
    found: dict[str, set[str]] = {}  # by type: the deleted IDs that the input has

    def add(self, key: str, rule: TypeRule, ids: pa.Array, url: str, lines: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Take in a batch of the column `key`. Returns its IDs and their lines, without those that are deleted."""
        if not len(rule.deleted):
            return ids, lines
        is_deleted = pc.is_in(ids.cast(pa.string()), rule.deleted)
        self.found.setdefault(rule.type, set()).update(ids.filter(is_deleted).unique().cast(pa.string()).to_pylist())
        return ids.filter(pc.invert(is_deleted)), lines.filter(pc.invert(is_deleted))

    def merge(self, other: Self) -> None:
        for kind, ids in other.found.items():
            self.found.setdefault(kind, set()).update(ids)

    def findings(self, inputs: RunInput) -> Iterator[Finding]:
        yield from ()

    def log_deleted(self, rules: Mapping[str, TypeRule]) -> None:
        for kind, rule in rules.items():
            if listed := len(rule.deleted):
                found = len(self.found.get(kind, ()))
                log.info(
                    "delete.%s: %s of the %s deleted IDs were found in the input", kind, f"{found:,}", f"{listed:,}"
                )
