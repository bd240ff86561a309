"""The src and dst columns, if the config does not set them: the first two, unless their names suggest otherwise."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

from graphmill.config.edges import Relation
from graphmill.errors import InputError, printable
from graphmill.ingest.findings import Finding
from graphmill.ingest.read.id_profile import IdProfile
from graphmill.ingest.read.table import matching, shorten

_POSITIONS = {"src": 0, "dst": 1}
_MIN_ROWS = 10  # to judge a column by
_MAX_KINDS = 20  # of event or edge
_MEASURE = re.compile(r"-?\d*[.,]\d+|1\d{9}(\d{3})*|\d{1,4}[-/.]\d\d?[-/.]\d.*")  # a decimal or a time
_TIME = re.compile(r"1[4-9]\d{8}(\d{3})?|20\d\d[-/]\d\d[-/]\d\d([ T].*)?")
# Words are matched in lower case, with everything but letters and digits taken out.
_SOURCE = "source|src|from|head|origin|follower|startid|node1|id1"
_TARGET = "target|tgt|dst|dest|destination|to|tail|followee|endid|node2|id2"
USER_WORDS = "user|uid|customer|visitor|member|client|buyer|reviewer|用户"
_ITEM_WORDS = "item|iid|product|sku|movie|article|asin|stock|商品|物品"
_OTHER_TAKEN_WORDS = "book|song|track|artist|album|video|film|game|app|ad|post|page|business|category|tag|group"
_NEVER_AN_END = re.compile(
    r"|unnamed\d+|index|idx|indexlevel\d+|row(id|no|num|number)?|weight|rating|score|count|quantity"
    r"|(event|created)?(at|time|timestamp|date|datetime|ts|dt)"
)
_SELDOM_AN_END = re.compile(rf"{_NEVER_AN_END.pattern}|(edge|event)?(id|type|name|label)?|relation|rel|action|key")


def choose_endpoints(url: str, names: Sequence[str], relation: Relation) -> dict[str, int]:
    """Return the position of each end that the config leaves open, or ask for them."""
    defaults = {role: position for role, position in _POSITIONS.items() if getattr(relation, role) is None}
    if not defaults or len(names) < 2:
        return defaults
    given = [column for role, column in relation.columns.items() if role not in defaults]
    taken = {at for column in given for at in ([column] if isinstance(column, int) else matching(column, names))}

    def called(pattern: str) -> list[int]:
        return [at for at, name in enumerate(names) if at not in taken and _is_called(name, pattern)]

    readings = [{role: called(pair[_POSITIONS[role]]) for role in defaults} for pair in _pairs(relation)]
    readings = [reading for reading in readings if all(reading.values())]
    if any(all(defaults[role] in reading[role] for role in defaults) for reading in readings):
        return defaults
    if readings:
        chosen = {role: found[0] for role, found in readings[0].items() if len(found) == 1}
        passed_over = set(defaults.values()) - set(chosen.values()) - taken
        if len(set(chosen.values())) == len(defaults) and all(
            _SELDOM_AN_END.fullmatch(_word(names[at])) for at in passed_over
        ):
            return chosen
    elif relation.edge_type is not None and len(names) == 3 and len(defaults) == 2 and len(taken) == 1:
        return dict(zip(defaults, sorted({0, 1, 2} - taken), strict=True))  # as in subject, predicate, object
    else:
        misplaced = {"src": called(_TARGET), "dst": called(_SOURCE)}
        suspect = (_NEVER_AN_END.fullmatch(_word(names[at])) or at in misplaced[role] for role, at in defaults.items())
        if taken.isdisjoint(defaults.values()) and (len(names) == 2 or not any(suspect)):
            return defaults
    would_be = " and ".join(f'{role} would be "{shorten(names[at], 40)}"' for role, at in defaults.items())
    raise InputError(
        f"{url}: by position, {would_be}, which does not fit the columns: "
        f"{', '.join(shorten(name, 40) for name in names[:30])}.\nSet src and dst, by name or by position from 0."
    )


def are_user_and_item(first: str, second: str) -> bool:
    """By the names of two columns, in either order."""
    items = f"{_ITEM_WORDS}|{_OTHER_TAKEN_WORDS}"
    return any(_is_called(one, USER_WORDS) and _is_called(other, items) for one, other in permutations([first, second]))


def guessed_ends(names: Sequence[str], relation: Relation) -> list[str]:
    """The ends that neither the config nor a column's name has chosen."""
    unset = [role for role in _POSITIONS if getattr(relation, role) is None]
    known = "|".join(words for pair in _pairs(relation) for words in pair)
    return unset if sum(_is_called(name, known) for name in names) < len(unset) else []


class SpareColumn(NamedTuple):
    """A column that is not read and looks like IDs, in a file whose ends were taken by position."""

    position: int
    distinct: int  # among the first rows
    ends: list[str]  # those that it could be

    def findings(self, url: str, profiles: Mapping[str, IdProfile]) -> Iterator[Finding]:
        """If an end holds kinds of event, or times. All rows must show it: a sorted file starts with few IDs."""
        for role in (role for role in self.ends if role in profiles):
            values, rows = profiles[role].values(), profiles[role].rows()
            rows_each = 200 if re.search(r"\d", "".join(values)) else 3
            are_kinds = len(values) <= min(_MAX_KINDS, self.distinct / 2, rows / rows_each)
            if values and (are_kinds or all(map(_TIME.fullmatch, values))):
                shown = ", ".join(f'"{printable(shorten(value))}"' for value in values[:5])
                what = shown if are_kinds else f"times such as {shown}"
                fault = f"{role} holds only {what}, and column {self.position} looks like IDs"
                yield _unclear(url, fault, f"src: {int(role == 'src')} and dst: {self.position}")


def spare_column(unread: Mapping[int, list[str]], ends: list[str]) -> SpareColumn | None:
    for at, cells in unread.items():
        distinct = set(cells)
        # Ratings and quantities are numbers too, and have few values.
        enough = len(distinct) > (_MIN_ROWS if all(map(str.isdecimal, distinct)) else 3)
        if len(cells) >= _MIN_ROWS and enough and len(list(filter(_MEASURE.fullmatch, cells))) < len(cells) / 2:
            return SpareColumn(at, len(distinct), ends)
    return None


def further_ids(url: str, first: list[str], second: list[str], further: list[str], header: bool) -> Iterator[Finding]:
    """If each row has a first cell of its own, and the `further` cells that are not read look like IDs."""
    if not 1 < len(set(first)) >= 0.99 * len(first) or not further:
        return
    counts = len(first) >= _MIN_ROWS and first in (list(map(str, range(at, at + len(first)))) for at in (0, 1))
    coded = all(cell[:1].isalpha() and re.search(r"\d", cell) for cell in (*second, *further[: len(first)]))
    alike = _are_like(further, second, {*first, *second})
    if counts and (alike or coded):
        fault = "src only numbers the rows, and column 2 looks like IDs"
        yield _unclear(url, fault, "src: 1 and dst: 2 for those, format: adjacency for a node and its neighbours")
    elif alike and not header:
        fault = "each line's first two cells are read, and the others look like IDs too"
        yield _unclear(url, fault, "format: adjacency")


def _are_like(further: list[str], second: list[str], ends: set[str]) -> bool:
    shapes = {re.sub(r"\d", "0", cell) for cell in ends}
    if sum(re.sub(r"\d", "0", cell) in shapes for cell in further) < 0.9 * len(further):
        return False
    # Ratings have few values. One or two columns of other numbers may be anything, unless the ends have them too.
    distinct = set(further)
    varied = len(further) > 5 and len(distinct) > len(set(second)) / 2
    shared = len(further) >= 3 * len(second) or len(distinct & ends) >= len(distinct) / 2
    return (varied and shared) or not all(map(str.isdecimal, further))


def _unclear(url: str, fault: str, setting: str) -> Finding:
    return Finding("unclear_columns", f"{url}: {fault}. Set {setting}, or src: 0 and dst: 1 to keep these.")


def _word(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _is_called(name: str, words: str) -> bool:
    return bool(re.fullmatch(rf"(node|id)?({words})(node|vertex|user|item)?(id|idx|index|key|code|name)?", _word(name)))


def _pairs(relation: Relation) -> Iterator[tuple[str, str]]:
    """What the two ends may be called, the most specific first."""
    if relation.src_type != relation.dst_type:
        yield _words_for(relation.src_type), _words_for(relation.dst_type)
    yield _SOURCE, _TARGET
    if relation.src_type == relation.dst_type == "node":
        yield USER_WORDS, _ITEM_WORDS
        yield _ITEM_WORDS, USER_WORDS


def _words_for(node_type: str) -> str:
    word = node_type.casefold().replace("_", "")
    return next((words for words in (USER_WORDS, _ITEM_WORDS) if word in words.split("|")), word)
