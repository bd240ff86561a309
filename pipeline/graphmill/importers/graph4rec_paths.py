"""Graph4Rec's edge types and metapaths, in graphmill's terms."""

from collections.abc import Collection
from itertools import pairwise

from graphmill.errors import InputError, suggest
from graphmill.importers.ledger import Ledger


def ends_of(edge_type: str, source: str) -> tuple[str, str]:
    words = edge_type.split("2")
    if len(words) not in (2, 3) or not all(words):
        raise InputError(
            f'{source}: the edge type "{edge_type}" does not give its two node types.\n'
            "Name it like u2i or u2click2i, with no other 2 in it."
        )
    return words[0], words[-1]


def convert_metapath(text: str, relations: Collection[str], symmetry: bool, walk_length: int, ledger: Ledger) -> str:
    """Turn `u2buy2i-i2buy2u` into `u -u2buy2i-> i -u2buy2i-> u`."""
    where = f'{ledger.source}: meta_path "{text}"'
    steps = [step.strip() for step in text.split("-")]
    inverses = {"2".join(reversed(name.split("2"))): name for name in relations}
    crossed = (inverses if symmetry else {}) | {name: name for name in relations}
    for step in steps:
        if step in inverses and step not in crossed:
            raise InputError(f'{where}: "{step}" goes against "{inverses[step]}".\nSet symmetry: True to allow that.')
        if step not in crossed:
            raise InputError(f'{where}: etype2files has no edge type "{step}". {suggest(step, crossed)}')
    ends = {step: ends_of(step, ledger.source) for step in steps}
    for before, after in pairwise(steps):
        if ends[before][1] != ends[after][0]:
            raise InputError(
                f'{where}: "{before}" ends on {ends[before][1]}, but "{after}" starts on {ends[after][0]}.\n'
                "Make each step start on the type that the one before it ends on."
            )
    first, last = ends[steps[0]][0], ends[steps[-1]][1]
    if first != last and len(steps) + 1 < walk_length:
        ledger.warn(
            f'meta_path "{text}" starts on {first} and ends on {last}, so it cannot repeat: its walks have '
            f"{len(steps) + 1} nodes, not {walk_length}, as they did in Graph4Rec. End it on {first} for full walks."
        )
    return first + "".join(f" -{crossed[step]}-> {ends[step][1]}" for step in steps)
