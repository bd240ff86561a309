"""Rebuilding the log from its surviving records, its copies, and the versions that verify.

The result is one new record, so a repair is done wholly or not at all, on any storage. Nothing is deleted.
"""

import datetime as dt
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

from graphmill.store.history import History, LogRecord, order_of
from graphmill.store.versions import Versions


@dataclass(frozen=True)
class Repair:
    history: History
    faults: list[str]  # what was wrong with the log
    damage: dict[str, str]  # by version that is struck off
    pins_lost: bool  # if so, every version has been pinned
    changed: bool


def repair_log(versions: Versions, before_switch: Callable[[], object] = lambda: None) -> Repair:
    """`before_switch` may replace the version that the log now calls live, before `current.json` names it."""
    while not _commit(versions, repair := _rebuild(versions)):
        pass  # a run has added a record meanwhile
    before_switch()
    versions.sync_copies()
    return repair


def _rebuild(versions: Versions) -> Repair:
    before, faults = versions.audit()
    history, unrecovered = versions.audit(from_copy=True) if faults else (deepcopy(before), [])
    now = dt.datetime.now(dt.UTC)
    if unrecovered:
        _adopt_folders(versions, history, now)
    candidates = sorted(history.published.keys() | history.struck_off, key=order_of)
    damage = {version: found[0] for version in candidates if (found := versions.damage(version))}
    history.published = {each: history.published.get(each, now) for each in candidates if each not in damage}
    history.struck_off = set(damage)
    history.live = next(reversed(history.good()), None)
    return Repair(history, faults, damage, pins_lost=bool(unrecovered), changed=bool(faults) or history != before)


def _adopt_folders(versions: Versions, history: History, now: dt.datetime) -> None:
    """Records are lost that no copy covers. So go by the folders and by `current.json`, and pin every version."""
    pointer, known = versions.log.pointer(), history.known
    unknown = [version for version in versions.stored() if version not in known]
    found = versions.unleased(unknown)  # an unfinished run will publish its own
    if pointer and pointer not in history.expired:
        found += [each for each in unknown if order_of(each) < order_of(pointer) and versions.has_manifest(each)]
        found.append(pointer)
    history.published = dict.fromkeys(found, now) | history.published
    if pointer in history.published:
        history.roll_back(pointer)
    history.pinned |= history.published.keys()


def _commit(versions: Versions, repair: Repair) -> bool:
    if not repair.changed:
        return True
    record = LogRecord(format_version=2, action="repair", at=dt.datetime.now(dt.UTC), history=repair.history)
    return versions.log.file(repair.history.length + 1).create(record.to_bytes())
