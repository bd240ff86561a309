"""What samples of IDs show about tables that should join, and do not."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from graphmill.errors import printable
from graphmill.ingest.findings import Finding
from graphmill.ingest.id_sample import IdSample
from graphmill.ingest.read.table import shorten
from graphmill.ingest.spelling import plain_spelling

_MAX_MISSPELT = 0.02  # of the nodes that a table names. A few stray spellings are in every catalogue
_MIN_SHARED = 0.1  # of the smaller side's IDs
_MIN_EVIDENCE = 10  # sampled IDs
_MAX_TWINS = 0.25  # of the IDs that a file brings
_MIN_UNLIKE = 5  # deleted IDs. Fewer may be odd accounts whose rows have left the window


def table_findings(key: str, table: IdSample, log: IdSample, must_join: bool) -> Iterator[Finding]:
    """Either side may have IDs that the other lacks. Unless it `must_join`, a table may also name only new nodes."""
    in_table, in_log = table.under(log.limit), log.under(table.limit)
    shared = set(in_table) & set(in_log)
    unused = {plain_spelling(each): each for each in in_table if each not in shared}
    misspelt = [each for each in in_log if each not in shared and plain_spelling(each) in unused]
    meant, smaller = len(shared) + len(misspelt), min(len(in_table), len(in_log))
    is_whole = len(in_table) == len(table.ids) and len(in_log) == len(log.ids)
    if misspelt and len(misspelt) >= _MAX_MISSPELT * meant:
        example = misspelt[0]
        yield Finding(
            "unmatched_ids",
            f"{key} spells {len(misspelt) / meant:.0%} of its nodes differently from the log, so they do not join: "
            f"it has {table.quote(unused[plain_spelling(example)])} for {log.quote(example)}. IDs are compared "
            "exactly. Export both in one spelling, or set id_type to int if they are all numbers.",
        )
    elif must_join and len(shared) < _MIN_SHARED * smaller and (smaller >= _MIN_EVIDENCE or is_whole):
        own, missing = (next(each for each in side if each not in shared) for side in (in_table, in_log))
        yield Finding(
            "unmatched_ids",
            f"{key} and the log have {'few' if shared else 'no'} IDs in common: it has {table.quote(own)}, and "
            f"the log has {log.quote(missing)}. Check that {key}.id is the column that the log's IDs come from.",
        )


def twin_findings(kind: str, log: IdSample) -> Iterator[Finding]:
    """Many IDs of the log in two spellings, as when one relation or one day is exported in capitals."""
    ids, first = log.under(log.limit), dict[str, str]()
    twins: dict[str, list[str]] = defaultdict(list)  # by file: the IDs that an earlier one spells otherwise
    for each in ids:
        twin = first.setdefault(plain_spelling(each), each)
        if twin != each and not _are_apart(each, twin, log):
            twins[log.file_of(each)].append(each)
    brought = Counter(map(log.file_of, ids))
    for file, found in twins.items():
        if len(found) >= max(_MIN_EVIDENCE, _MAX_TWINS * brought[file]):
            yield Finding(
                "two_spellings",
                f'Many IDs of the type "{kind}" have two spellings, and so would be two nodes, such as '
                f"{log.quote(found[0])} and {log.quote(first[plain_spelling(found[0])])}. Export all in one spelling.",
            )
            return


def _are_apart(first: str, second: str, log: IdSample) -> bool:
    """Whether two spellings may well be two nodes: codes in mixed case, or one file's user 001 and item 1."""
    if (first + second).isdecimal():  # within a column, the ID profile finds these
        return log.file_of(first) == log.file_of(second)
    return first.lower() == second.lower() and not any(each.islower() or each.isupper() for each in (first, second))


def unlike_findings(key: str, listed: list[str], file: str, log: IdSample) -> Iterator[Finding]:
    """For a delete list of which no ID was found. That is ordinary, unless its IDs are of another kind altogether."""
    if len(listed) >= _MIN_UNLIKE and log.ids and set(map(_shape, listed)).isdisjoint(map(_shape, log.ids)):
        yield Finding(
            "unmatched_ids",
            f'{key} would delete nothing: no ID of the log is like its "{printable(shorten(listed[-1]))}" ({file}). '
            f"The log has {log.quote(next(iter(log.ids)))}. List the IDs as the log has them, or check {key}.id.",
        )


def deletes_most(kind: str, deleted: int, left: int, source: str) -> Iterator[Finding]:
    """As when the list is the whole table of customers. `source` says where the IDs were looked for."""
    if deleted >= _MIN_EVIDENCE and deleted > left:
        yield Finding(
            "mass_deletion",
            f'delete.{kind} would take {deleted / (deleted + left):.0%} of the IDs of "{kind}" out of {source}. If the '
            "list is wrong, correct it, and withdraw its requests with graphmill undelete.",
        )


def _shape(id: str) -> str:
    """Numbers, numbers after one prefix, hashes and email addresses each have a shape of their own."""
    if "@" in id:
        return "email"
    if re.fullmatch(r"[0-9a-f]{16,}", plain_spelling(id)) and not id.isdecimal():
        return "hash"
    numbered = re.fullmatch(r"(\D*[\W_]|\D?)\d+", id)
    return f"{numbered[1]}0" if numbered else "text"
