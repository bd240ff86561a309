"""The src and dst columns, if the config does not set them: the first two, unless their names suggest otherwise."""

import re
from collections.abc import Iterator, Sequence

from graphmill.config.edges import Relation
from graphmill.errors import InputError
from graphmill.ingest.read.table import matching, shorten

_POSITIONS = {"src": 0, "dst": 1}
_MIN_ROWS = 10  # to judge a column by
# Words are matched in lower case, with everything but letters and digits taken out.
_SOURCE = "source|src|from|head|origin|follower|startid|node1|id1"
_TARGET = "target|tgt|dst|dest|destination|to|tail|followee|endid|node2|id2"
_USER = "user|uid|customer|visitor|member|client|buyer|reviewer|用户"
_ITEM = "item|iid|product|sku|movie|article|asin|stock|商品|物品"
_NEVER_AN_END = re.compile(
    r"|unnamed\d+|index|idx|indexlevel\d+|row(id|no|num|number)?|weight|rating|score|count|quantity"
    r"|(event|created)?(at|time|timestamp|date|datetime|ts|dt)"
)
_SELDOM_AN_END = re.compile(r"(edge|event)?(id|type|name|label)?|relation|rel|action|key")


def choose_endpoints(url: str, names: Sequence[str], relation: Relation) -> dict[str, int]:
    """Return the position of each end that the config leaves open, or ask for them."""
    defaults = {role: position for role, position in _POSITIONS.items() if getattr(relation, role) is None}
    if not defaults or len(names) < 2:
        return defaults
    given = [column for role, column in relation.columns.items() if role not in defaults]
    taken = {at for column in given for at in ([column] if isinstance(column, int) else matching(column, names))}
    words = [re.sub(r"[\W_]+", "", name.casefold()) for name in names]

    def called(pattern: str) -> list[int]:
        name = re.compile(rf"(node|id)?({pattern})(node|vertex|user|item)?(id|idx|index|key|code|name)?")
        return [at for at, word in enumerate(words) if at not in taken and name.fullmatch(word)]

    readings = [{role: called(pair[_POSITIONS[role]]) for role in defaults} for pair in _pairs(relation)]
    readings = [reading for reading in readings if all(reading.values())]
    if any(all(defaults[role] in reading[role] for role in defaults) for reading in readings):
        return defaults
    if readings:
        chosen = {role: found[0] for role, found in readings[0].items() if len(found) == 1}
        passed_over = set(defaults.values()) - set(chosen.values()) - taken
        if len(set(chosen.values())) == len(defaults) and all(_is_no_end(words[at]) for at in passed_over):
            return chosen
    else:
        misplaced = {"src": called(_TARGET), "dst": called(_SOURCE)}
        suspect = (_NEVER_AN_END.fullmatch(words[at]) or at in misplaced[role] for role, at in defaults.items())
        if taken.isdisjoint(defaults.values()) and (len(names) == 2 or not any(suspect)):
            return defaults
    would_be = " and ".join(f'{role} would be "{shorten(names[at], 40)}"' for role, at in defaults.items())
    raise InputError(
        f"{url}: by position, {would_be}, which does not fit the columns: "
        f"{', '.join(shorten(name, 40) for name in names[:30])}.\nSet src and dst, by name or by position from 0."
    )


def ends_warning(names: Sequence[str], first: Sequence[str], second: Sequence[str], third: Sequence[str]) -> str | None:
    """Warn if the first cells of three columns show that the ends, taken by position, are not the first two."""

    def shapes(cells: Sequence[str]) -> set[str]:
        return {re.sub(r"\d+", "0", cell) for cell in cells}

    def are_ids(cells: Sequence[str], like: Sequence[str]) -> bool:
        """Plain numbers may well be ratings or times, unless the other end has the same ones."""
        shared = len(set(cells) & set(like)) > len(set(cells)) / 2 and len(set(cells)) > _MIN_ROWS
        coded = all(cell[:1].isalpha() and re.search(r"\d", cell) for cell in (*cells, *like))
        return len(set(cells)) > 2 and (shared or coded)

    if len(first) < _MIN_ROWS:
        return None
    counts = any(list(first) == list(map(str, range(start, start + len(first)))) for start in (0, 1))
    if counts and are_ids(third, second) and not re.search(f"{_SOURCE}|{_USER}|{_ITEM}", names[0].casefold()):
        fault, ends = "src is the first column, which only numbers the rows", "src: 1 and dst: 2"
    elif len(set(second)) == 1 and shapes(second).isdisjoint(shapes(first)) and shapes(third) <= shapes(first):
        if second[0][-1:].isdigit() or len(set(third)) < _MIN_ROWS:
            return None
        fault, ends = f'dst is the second column, which starts with only "{shorten(second[0])}"', "src: 0 and dst: 2"
    else:
        return None
    return f"{fault}. The third column looks like IDs. Set {ends} if it is, or src: 0 and dst: 1 if not."


def _pairs(relation: Relation) -> Iterator[tuple[str, str]]:
    """What the two ends may be called, the most specific first."""
    if relation.src_type != relation.dst_type:
        yield _words_for(relation.src_type), _words_for(relation.dst_type)
    yield _SOURCE, _TARGET
    if relation.src_type == relation.dst_type == "node":
        yield _USER, _ITEM
        yield _ITEM, _USER


def _words_for(node_type: str) -> str:
    word = node_type.casefold().replace("_", "")
    return next((words for words in (_USER, _ITEM) if word in words.split("|")), word)


def _is_no_end(word: str) -> bool:
    return bool(_NEVER_AN_END.fullmatch(word) or _SELDOM_AN_END.fullmatch(word))
