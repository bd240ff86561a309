"""What a run requires of each type's IDs, wherever they appear."""

from dataclasses import dataclass

import pyarrow as pa

from graphmill.ingest.read.integers import parse_integers
from graphmill.ingest.read.rules import IdRule
from graphmill.ingest.sources import RunInput
from graphmill.ingest.spelling import IdSet
from graphmill.store.deletions import deleted_in


@dataclass(frozen=True)
class TypeRule:
    type: str
    ids: IdRule
    deleted: IdSet
    has_tables: bool  # whether a catalogue, features or a delete list name its nodes


def type_rules(inputs: RunInput) -> dict[str, TypeRule]:
    """Call it once every file and query has shown which types are integers."""
    config, rules = inputs.config, {}
    in_tables = {*config.nodes, *map(config.feature_type, config.features)}
    for kind in config.id_types:
        ids = IdRule(kind in inputs.integer_types, config.max_id_of(kind) if kind in config.node_types else None)
        recorded = deleted_in(inputs.lists.get(f"deleted.{kind}", []))
        if ids.integer:  # what is no integer stopped a run when it was in a list, and has been corrected there since
            recorded = parse_integers(recorded).drop_null().cast(pa.string())
        deleted = IdSet(pa.concat_arrays([*inputs.requests[kind].values(), recorded]).unique())
        rules[kind] = TypeRule(kind, ids, deleted, has_tables=kind in in_tables or len(deleted) > 0)
    return rules
