"""What a run requires of each type's IDs, wherever they appear."""

from dataclasses import dataclass

import pyarrow as pa

from graphmill.ingest.deletions import read_deleted
from graphmill.ingest.read.rules import IdRule
from graphmill.ingest.sources import RunInput


@dataclass(frozen=True)
class TypeRule:
    type: str
    ids: IdRule
    deleted: pa.Array

    @property
    def deleted_ids(self) -> pa.Array:
        return self.deleted


def type_rules(inputs: RunInput) -> dict[str, TypeRule]:
    """Call it once every file and query has shown which types are integers."""
    config, rules = inputs.config, {}
    for kind in config.id_types:
        ids = IdRule(kind in inputs.integer_types, config.max_id_of(kind) if kind in config.node_types else None)
        rules[kind] = TypeRule(kind, ids, read_deleted(config, kind, inputs.lists, ids.integer))
    return rules
