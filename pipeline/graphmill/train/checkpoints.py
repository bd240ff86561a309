"""Sharded checkpoints. Each rank writes its own partitions, and the manifest comes last."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from graphmill.store.location import Location
from graphmill.store.outputs import TablePartition, Tables
from graphmill.store.records import DamagedError, Document, fingerprint
from graphmill.store.stage import new_attempt
from graphmill.train.distributed.group import Group
from graphmill.train.job import Job

_KEPT = 2

# Writes this rank's partitions into a folder under a root.
Writer = Callable[[Location, str], list[TablePartition]]
Loader = Callable[[Location, Tables], None]


class Progress(Document):
    """How far training has come. The learning rate and every random draw follow from the position."""

    position: int = 0  # walks done, or a neural model's steps, counted over all epochs
    pairs: int = 0  # or examples
    seconds: float = 0.0
    losses: list[tuple[float, float]] = []  # (share of training done, mean loss)


class Checkpoint(Progress):
    identity: dict[str, Any]
    tables: Tables


def write_tables(group: Group, root: Location, prefix: str, num_partitions: int, write: Writer) -> tuple[str, Tables]:
    """Have every rank write into one fresh folder. Raises the same OSError on all, if one could not."""
    folder = prefix + group.gather(new_attempt())[0]
    try:
        mine: Any = [partition.model_dump() for partition in group.run_with_keepalive(lambda: write(root, folder))]
    except OSError as error:
        mine = f"rank {group.rank} could not write to {root / folder}: {error.strerror or error}"
    results = group.gather(mine)
    if failures := [result for result in results if isinstance(result, str)]:
        if group.rank == 0:
            with suppress(OSError):
                (root / folder).delete()
        raise OSError(failures[0])
    partitions = [TablePartition(**fields) for result in results for fields in result]
    return folder, Tables(num_partitions=num_partitions, partitions=partitions)


class Checkpoints:
    """A model's checkpoints, each in a folder named <fingerprint>-<position>-<attempt>."""

    def __init__(self, job: Job, group: Group) -> None:
        self._job, self._group = job, group
        self._root, self._prefix = Location(job.checkpoints_url), f"{fingerprint(job.identity)}-"
        self._good: list[str] = []

    def save(self, progress: Progress, num_partitions: int, write: Writer) -> None:
        """Write a checkpoint. If that fails, training goes on, since the previous one still stands."""
        try:
            prefix = f"{self._prefix}{progress.position:016d}-"
            folder, tables = write_tables(self._group, self._root, prefix, num_partitions, write)
            checkpoint = Checkpoint(**dict(progress), identity=self._job.identity, tables=tables)
            self._group.run_with_keepalive(lambda: self._commit(folder, checkpoint))
        except OSError as error:
            self._group.heartbeat.log(f"checkpoint not written, so the previous one stays in use: {error}")

    def restore(self, load: Loader, reset: Callable[[], None]) -> Progress | None:
        """Load the newest checkpoint that is whole on every rank. If there is none, `reset` undoes the tries."""
        listed = [folder.name for folder in self._root.children()] if self._group.rank == 0 else []
        names = self._group.gather(listed)[0]
        own = [name for name in names if name.startswith(self._prefix)]
        for name in reversed(own or names[-1:]):
            checkpoint, problem = None, ""
            try:
                checkpoint = self._group.run_with_keepalive(partial(self._load, name, load))
            except DamagedError as error:
                problem = str(error)
            if problems := [each for each in self._group.gather(problem) if each]:
                self._group.heartbeat.log(f"checkpoint {name} is not used: {problems[0]}")
            elif checkpoint:
                self._good = [name]
                return Progress(**checkpoint.model_dump(include=set(Progress.model_fields)))
        if own:
            reset()
        return None

    def _load(self, name: str, load: Loader) -> Checkpoint:
        checkpoint = Checkpoint.find(self._root / name / "manifest.json")
        if not checkpoint:
            raise DamagedError("it has no manifest, so it was never finished.")
        then, now = checkpoint.identity, self._job.identity
        if differences := [
            f"{key} was {then.get(key)} and is now {now.get(key)}"
            for key in {**then, **now}
            if then.get(key) != now.get(key)
        ]:
            raise DamagedError(f"it is from another run: {'; '.join(differences)}.")
        load(self._root, checkpoint.tables)
        return checkpoint

    def _commit(self, name: str, checkpoint: Checkpoint) -> None:
        if self._group.rank > 0:
            return
        (self._root / name / "manifest.json").write(checkpoint.to_bytes())
        self._good = [*self._good, name][-_KEPT:]
        for folder in self._root.children():
            if folder.name.startswith(self._prefix) and folder.name < name and folder.name not in self._good:
                folder.delete()
                self._group.heartbeat.step()
