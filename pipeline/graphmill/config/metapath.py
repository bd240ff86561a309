"""Metapaths such as `user -click-> item <-click- user`, resolved against the relations."""

import re

from graphmill.config.edges import Direction, Relation, directions, open_directions
from graphmill.errors import suggest

_ARROW = re.compile(r"(-\w+->|->|<-\w+-|<-)")


def parse_metapath(text: str, edges: dict[str, Relation]) -> list[Direction]:
    """Return the direction of each step. Raises ValueError, for the schema to report."""
    tokens = [token.strip() for token in _ARROW.split(text)]
    types, arrows = tokens[::2], tokens[1::2]
    if not arrows:
        raise ValueError(f'metapath "{text}" has no step. Write it like "user -click-> item -click-> user".')
    known = sorted({kind for relation in edges.values() for kind in (relation.src_type, relation.dst_type)})
    for kind in types:
        if kind not in known:
            raise ValueError(f'metapath "{text}" has the unknown type "{kind}". {suggest(kind, known)}')
    try:
        return [_step(src, arrow, dst, edges) for src, arrow, dst in zip(types, arrows, types[1:], strict=False)]
    except ValueError as error:
        raise ValueError(f'metapath "{text}": {error}') from None


def _step(src: str, arrow: str, dst: str, edges: dict[str, Relation]) -> Direction:
    named = arrow.strip("<->")
    if named and named not in edges:
        raise ValueError(f'there is no relation "{named}". {suggest(named, edges)}')
    if named and not edges[named].learn:
        raise ValueError(f'"{named}" has learn: false, so no walk takes it. Name another relation.')
    edges = {name: relation for name, relation in edges.items() if relation.learn}
    along = open_directions(edges)
    every = [direction for name, relation in sorted(edges.items()) for direction in directions(name, relation)]
    against = [way for way in every if way.backward or not edges[way.relation].directed]

    def joining(ways: list[Direction]) -> list[Direction]:
        return [way for way in ways if (way.src_type, way.dst_type) == (src, dst) and named in ("", way.relation)]

    found = joining(against if arrow.startswith("<") else along)
    if len(found) == 1:
        return found[0]
    if found:
        names = " and ".join(way.relation for way in found)
        raise ValueError(f"{names} each join {src} to {dst}. Name one, as in -{found[0].relation}->.")
    if other := joining(every):
        name = other[0].relation
        fix = f"{src} <-{name}- {dst}" if other[0].backward else f"{src} -{name}-> {dst}"
        raise ValueError(f'"{name}" is directed, and this arrow points the other way. Write "{fix}".')
    subject = f'"{named}" does not join' if named else "no relation joins"
    raise ValueError(f"{subject} {src} to {dst}. Check src_type and dst_type under edges.")
