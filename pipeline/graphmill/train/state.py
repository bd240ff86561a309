"""What every training loop keeps track of: how far it has come, when a checkpoint is due, and the final record."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmill.errors import InputError
from graphmill.store.location import Location
from graphmill.store.stage import new_attempt
from graphmill.train.checkpoints import Checkpoints, Loader, Progress, Writer
from graphmill.train.distributed.group import Group
from graphmill.train.job import AnyJob

_CURVE_POINTS = 200


def random_key(seed: int, *coordinates: int) -> int:
    """A random stream for these coordinates, which is the same after a restart."""
    [bits] = np.random.SeedSequence([seed, len(coordinates), *coordinates]).generate_state(1, np.uint64)
    return int(bits) >> 2


class TrainingState:
    """Training from position 0 to `length`. `unit` names what it trains on."""

    def __init__(self, job: AnyJob, group: Group, length: int, unit: str) -> None:
        self._job, self._group, self._length, self._unit = job, group, length, unit
        self._checkpoints, self.progress = Checkpoints(job, group), Progress()
        self._began = self._saved_at = time.monotonic()
        self._began_cpu = time.process_time()

    def resume(self, load: Loader, reset: Callable[[], None]) -> None:
        """Go on from the newest checkpoint, if there is one."""
        if progress := self._checkpoints.restore(load, reset):
            self.progress, self._began = progress, self._began - progress.seconds
            self._group.heartbeat.log(f"going on from the checkpoint at {progress.position / self._length:.0%}")
            if self._group.rank == 0:
                (Location(self._job.stage_url) / f"resumes/{new_attempt()}").write(progress.to_bytes())
        self._saved_at = time.monotonic()

    @property
    def checkpoint_is_due(self) -> bool:
        """By this rank's clock. The ranks must agree before they act on it."""
        return time.monotonic() - self._saved_at >= self._job.settings.checkpoint_seconds

    def advance(self, position: int, count: int, loss: float | None, max_loss: float) -> None:
        """`count` more have been trained on, at a mean `loss`."""
        done, losses, seconds = position / self._length, self.progress.losses, time.monotonic() - self._began
        if loss is not None and not loss < max_loss:
            raise self._diverged(f"the loss reached {loss:.3g} at {done:.0%}")
        if loss is not None and (not losses or done - losses[-1][0] >= 1 / _CURVE_POINTS):
            losses = [*losses, (round(done, 4), round(loss, 4))]
        self.progress = Progress(position=position, pairs=self.progress.pairs + count, seconds=seconds, losses=losses)
        speed = self.progress.pairs / seconds
        shown = f"{speed / 1e6:.1f}M" if speed >= 1e6 else f"{speed:,.0f}"
        self._group.heartbeat.set_progress(done, f"loss {loss or 0:.3f}, {shown} {self._unit}/s")

    def save(self, num_partitions: int, write: Writer) -> None:
        self._checkpoints.save(self.progress, num_partitions, write)
        self._saved_at = time.monotonic()

    def require_sound(self, is_sound: bool) -> None:
        """Stop every rank if the tables of any have blown up."""
        if not all(self._group.gather(is_sound)):
            raise self._diverged("the vectors have blown up")

    def record(self) -> dict[str, Any]:
        """The part of `metrics.json` that all models share."""
        job, group = self._job, self._group
        return {
            "ranks": group.size,
            "hosts": job.settings.hosts,
            "device": group.device.type,
            "seconds": round(self.progress.seconds, 3),
            "cpu_seconds": round(sum(group.gather(time.process_time() - self._began_cpu)), 3),
            "resumes": len((Location(job.stage_url) / "resumes").children()),
            self._unit: self.progress.pairs,
            "losses": self.progress.losses,
            "parent": job.parent and job.parent.version,
        }

    def _diverged(self, how: str) -> InputError:
        return InputError(
            f'Training "{self._job.name}" diverged: {how}.\n'
            f"Lower models.{self._job.name}.learning_rate, which is {self._job.model.learning_rate:g}."
        )
