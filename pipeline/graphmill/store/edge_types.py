"""The types of edge that a model has vectors for. A relation with no column of edge types is one, with its own name."""

from functools import cached_property

from graphmill.errors import InputError, printable, suggest
from graphmill.store.records import Record

EDGE_VECTORS = "edge_types"  # the weight with two rows for each type: forward, and then backward


class TypedRelation(Record):
    src_type: str
    dst_type: str
    types: list[int]  # for each kind of its stored events: a place in `names`, or -1 if the view has no such edge


class EdgeTypes(Record):
    """Relations that have a type of the same name share its vectors."""

    names: list[str]
    relations: dict[str, TypedRelation]

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    def row_between(self, sources: str, targets: str, name: str | None) -> int:
        """The row that leads from one node type to another. The name may be left out where only one does."""
        rows = {
            self.names[place]: 2 * place + is_backward
            for is_backward, ends in ((True, (targets, sources)), (False, (sources, targets)))  # so that forward wins
            for relation in self.relations.values()
            if (relation.src_type, relation.dst_type) == ends
            for place in relation.types
            if place >= 0
        }
        if name is None and len(rows) == 1:
            [name] = rows
        if name is None or name not in rows:
            raise InputError(
                f'No edge from {sources} to {targets} has the type "{printable(name or "")}". '
                f"{suggest(name or '', rows)}\nName another in the list's edge_type, or remove the list."
            )
        return rows[name]
