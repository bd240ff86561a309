"""Keeping deleted IDs out of whatever is live. A version that holds some is replaced by a cleaned copy."""

import datetime as dt
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

import pyarrow as pa

from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.export.cleaning.contents import Contents
from graphmill.export.cleaning.copy import write_copy
from graphmill.ingest.findings import explain_findings
from graphmill.ingest.matching import deletes_most
from graphmill.ingest.read.integers import parse_integers
from graphmill.ingest.spelling import IdSet, spelling_hashes
from graphmill.report.page import render_copy_report
from graphmill.store.deletions import Deletions
from graphmill.store.leases import Lease
from graphmill.store.manifest import VersionManifest
from graphmill.store.parts import read_table
from graphmill.store.records import fingerprint
from graphmill.store.run import Plan, home_of
from graphmill.store.versions import Versions

log = logging.getLogger(__name__)


def clean_live_version(config: Config, versions: Versions | None = None) -> str | None:
    """Apply the recorded deletions to the live version. Returns its copy, if it needed one."""
    versions, made = versions or Versions(home_of(config)), None
    while live := versions.history().live:  # a run or a rollback may change it meanwhile
        with cleaned_copy(config, versions, live) as copy:
            if not copy:
                break
            if versions.replace_live(live, copy).live == copy:
                made = copy
    return made


@contextmanager
def cleaned_copy(config: Config, versions: Versions, version: str) -> Iterator[str | None]:
    """The name of a complete copy for the caller to record in the log, or None if the version has no deleted ID."""
    source = Contents(versions.folder(version), versions.manifest(version))
    if not (deleted := _deleted_ids_in(config, versions, source)):
        yield None
        return
    key = _key_of_copy(versions, source.manifest, deleted)
    # Without a lease, a complete version that has no record yet would look like a lost record.
    lease = versions.home / f"leases/copy-{key}.json"
    now, run = dt.datetime.now(dt.UTC), source.manifest.run
    lease.write(Lease(at=now, run=run, version_key=key, previous=version, stages=[], checkpoints=[]).to_bytes())
    copy = versions.reserve(source.manifest.date, key)
    counts = {kind: len(ids) for kind, ids in deleted.items()}
    if copy not in versions.history().published:
        report = render_copy_report(config.name, copy, version, counts)
        manifest = write_copy(source, deleted, versions.folder(copy), report)
        (versions.folder(copy) / "manifest.json").write(manifest.to_bytes())
    log.info("%s holds deleted IDs (%s), and %s is a copy without them", version, _listed(counts), copy)
    yield copy
    if copy in versions.history().published:  # otherwise retention clears it once the lease has lapsed
        lease.delete()


def _key_of_copy(versions: Versions, source: VersionManifest, deleted: dict[str, pa.Array]) -> str:
    """The same copy is made only once, unless it has been damaged since."""
    content = fingerprint(source.version, {kind: ids.to_pylist() for kind, ids in deleted.items()})
    for edition in count():
        found = versions.find(source.date, key := fingerprint(content, edition))
        if not (found and found in versions.history().published and versions.damage(found)):
            break
    return key


def _deleted_ids_in(config: Config, versions: Versions, source: Contents) -> dict[str, pa.Array]:
    """By type, as the version spells them."""
    deletions, manifest, held = Deletions(versions.home), source.manifest, {}
    kinds = deletions.types()
    plan = Plan.find_intact(versions.home / f"{manifest.run}/plan.json") if kinds else None
    for kind in kinds:
        # A run that knew every request has searched its input for them, but not the nodes that it carried.
        is_searched = plan and len(plan.lists.get(f"deleted.{kind}", [])) == len(deletions.records(kind))
        if is_searched and not source.carried(kind):
            continue
        deleted = IdSet(_as_spelt_in(source, kind, deletions.ids(kind)))
        if is_searched and not _among(config, deleted, source.ids(kind, only_carried=True)):
            continue
        ids = source.ids(kind)
        found = _among(config, deleted, ids)
        _refuse_mass_deletion(config, source, kind, len(found), len(ids))
        found |= set(source.quoted().to_pylist()) & set(deleted.ids.to_pylist())
        if found:
            held[kind] = pa.array(sorted(found), pa.string())
    return held


def _among(config: Config, deleted: IdSet, ids: pa.Array) -> set[str]:
    """In any spelling, unless the config says that such IDs are different nodes."""
    is_exact = "deleted_spelling" in config.validation.accept
    return {each for each, listed in deleted.find(ids, spelling_hashes(ids)).items() if each == listed or not is_exact}


def _as_spelt_in(source: Contents, kind: str, ids: pa.Array) -> pa.Array:
    for file in source.under(f"nodes/{kind}")[:1]:
        if pa.types.is_integer(read_table(source.folder, file, ["id"])["id"].type):
            return parse_integers(ids).drop_null().cast(pa.string())
    return ids


def _refuse_mass_deletion(config: Config, source: Contents, kind: str, deleted: int, total: int) -> None:
    findings = deletes_most(kind, deleted, max(total - deleted, 0), f"version {source.manifest.version}")
    if lines := explain_findings(findings, config.validation):
        raise InputError("\n".join(lines))


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{kind}: {number:,}" for kind, number in counts.items())
