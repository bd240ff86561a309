"""The skip-gram training loop. One rank runs the same code as many, with a ring of one."""

import math
import time

import numpy as np
import torch

from graphmill.errors import InputError
from graphmill.sampling import Array
from graphmill.store.location import Location
from graphmill.store.outputs import Status, TablePartition, Tables, Trained
from graphmill.store.stage import new_attempt
from graphmill.store.tables import write_partition
from graphmill.train.checkpoints import Checkpoints, Progress, write_tables
from graphmill.train.devices import device_memory
from graphmill.train.group import Group
from graphmill.train.job import Job
from graphmill.train.skipgram.backend import Backend, Negatives, Routing
from graphmill.train.skipgram.cpu import CpuBackend
from graphmill.train.skipgram.layout import (
    Layout,
    components_of,
    pairs_per_walk,
    plan_layout,
    require_host_memory,
)
from graphmill.train.skipgram.partitions import Partitions
from graphmill.train.skipgram.samples import count_visits, read_sweeps
from graphmill.train.skipgram.sweep import Sweeper, random_key
from graphmill.train.skipgram.warm import WarmStart
from graphmill.usage import usable_cores

# An untrained pair costs 0.7 for each of its terms, so a mean this high means that the tables have blown up.
_MAX_LOSS_PER_TERM = 50.0
_CURVE_POINTS = 200


def train_skipgram(job: Job, group: Group) -> Trained:
    threads = 1 if job.settings.deterministic else max(1, usable_cores() // group.local_size)
    backend = _backend(group.device, threads)
    _compile(backend, job, group.device)
    group.join()
    return Trainer(job, group, backend, threads).run()


def _backend(device: torch.device, threads: int) -> Backend:
    if device.type == "cpu":
        return CpuBackend(threads)
    from graphmill.train.skipgram.gpu import GpuBackend

    return GpuBackend(device)


def _compile(backend: Backend, job: Job, device: torch.device) -> None:
    """Run the kernels once on a scrap of data, so that no rank waits for another's compiler."""
    zeros = torch.zeros((1, 2), dtype=torch.int32, device=device)
    pairs, _ = backend.make_pairs(zeros, None, Routing(zeros[:, :1].contiguous(), zeros[0, :1] + 1))
    table = torch.zeros((1, components_of(job.model)[0].width), device=device)
    backend.train(table, table, pairs, Negatives(zeros, 0, job.model.negatives, 0), 0.0)
    backend.take_loss()


class Trainer:
    def __init__(self, job: Job, group: Group, backend: Backend, threads: int) -> None:
        self.job, self.group, self.backend = job, group, backend
        self.pairs_per_walk = pairs_per_walk(job.model, job.walks.walks.row_shape[0])
        self.layout = self._agree_on_layout(threads)
        self.components = [Partitions(each, job.types, self.layout, group) for each in components_of(job.model)]
        self.checkpoints = Checkpoints(job, group)
        self.warm = job.parent and WarmStart(job, job.parent, group, self.components)

    def run(self) -> Trained:
        job, group, began, began_cpu = self.job, self.group, time.monotonic(), time.process_time()
        visits = self._prepare_negatives()
        progress, sweeper = self._start(visits), Sweeper(job, group, self.backend, self.components)
        earlier_seconds, saved_at = progress.seconds, time.monotonic()
        step = math.ceil(self.layout.sweep_pairs * group.size / self.pairs_per_walk)
        for positions, walks in read_sweeps(job, group, progress.position, step):
            rate = job.model.learning_rate * (1 - (positions.start + positions.stop) / 2 / job.num_walks)
            num_pairs = sweeper.sweep(positions.start, walks.to(group.device), rate)
            due = time.monotonic() - saved_at >= job.settings.checkpoint_seconds
            mine = torch.tensor([*self.backend.take_loss(), num_pairs, due], dtype=torch.float64)
            loss, num_scored, num_pairs, num_due = group.sum(mine).tolist()
            seconds = earlier_seconds + time.monotonic() - began
            progress = self._advance(progress, positions.stop, int(num_pairs), loss, num_scored, seconds)
            if num_due and progress.position < job.num_walks:
                self._require_finite()
                self.checkpoints.save(progress, self.layout.num_partitions, self._write)
                saved_at = time.monotonic()
        self._require_finite()
        return self._finish(progress, visits, time.process_time() - began_cpu)

    def _agree_on_layout(self, threads: int) -> Layout:
        job, group = self.job, self.group
        offers = group.gather([group.device.type, threads, device_memory(job.settings, group.device)])
        kinds, all_threads, memories = zip(*offers, strict=True)
        if len(set(kinds)) > 1:
            raise InputError("Some hosts have GPUs and some have none. Set train.device to cuda or cpu.")
        memory = min((each for each in memories if each is not None), default=None)
        total_pairs = self.job.num_walks * self.pairs_per_walk
        layout = plan_layout(
            job.model, job.num_nodes, total_pairs, group.size, min(all_threads), memory, kinds[0] == "cuda"
        )
        require_host_memory(job.model, job.num_nodes, layout, group.local_size)
        return layout

    def _prepare_negatives(self) -> list[Array]:
        """Return, for each component, which rows training will touch."""
        self.group.pulse.show(0, "counting visits")
        as_source, as_target = count_visits(self.job, self.group)
        for each in self.components:
            each.set_frequencies(as_target)
        one_table = [each.component.sources == each.component.targets for each in self.components]
        return [(as_source + as_target * shared) > 0 for shared in one_table]

    def _start(self, visits: list[Array]) -> Progress:
        def begin() -> None:
            for number, each in enumerate(self.components):
                each.initialize(random_key(self.job.seed, number))
            if self.warm:
                self.warm.copy(visits)

        def load(root: Location, tables: Tables) -> None:
            for each in self.components:
                each.load(root, tables)

        # Even before a resume, since a warm start measures its drift from here.
        begin()
        if not (progress := self.checkpoints.restore(load, begin)):
            return Progress()
        self.group.pulse.say(f"going on from the checkpoint at {progress.position / self.job.num_walks:.0%}")
        if self.group.rank == 0:
            (Location(self.job.stage_url) / f"resumes/{new_attempt()}").write(progress.to_bytes())
        return progress

    def _advance(
        self,
        progress: Progress,
        position: int,
        num_pairs: int,
        loss: float,
        num_scored: float,
        seconds: float,
    ) -> Progress:
        done, mean, losses = position / self.job.num_walks, loss / max(num_scored, 1), progress.losses
        if not mean < _MAX_LOSS_PER_TERM * (1 + self.job.model.negatives):
            raise self._diverged(f"the loss reached {mean:.3g} at {done:.0%}")
        if num_scored and (not losses or done - losses[-1][0] >= 1 / _CURVE_POINTS):
            losses = [*losses, (round(done, 4), round(mean, 4))]
        pairs = progress.pairs + num_pairs
        self.group.pulse.show(done, f"loss {mean:.3f}, {pairs / seconds / 1e6:.1f}M pairs/s")
        return Progress(position=position, pairs=pairs, seconds=seconds, losses=losses)

    def _require_finite(self) -> None:
        if not all(self.group.gather(all(each.is_finite() for each in self.components))):
            raise self._diverged("the vectors are no longer finite")

    def _diverged(self, how: str) -> InputError:
        return InputError(
            f'Training "{self.job.name}" diverged: {how}.\n'
            f"Lower models.{self.job.name}.learning_rate, which is {self.job.model.learning_rate:g}."
        )

    def _write(self, root: Location, folder: str) -> list[TablePartition]:
        return [written for each in self.components for written in each.write(root, folder)]

    def _finish(self, progress: Progress, visits: list[Array], cpu_seconds: float) -> Trained:
        group, stride, stage = self.group, self.layout.num_partitions, Location(self.job.stage_url)
        group.pulse.show(1, "writing the tables")
        drift = self.warm.align() if self.warm else {}
        origins = self.warm.origins if self.warm else np.zeros(self.job.num_nodes, np.uint8)
        for each, visited in zip(self.components, visits, strict=True):
            each.clear_sources(~visited & (origins == Status.cold))  # these still hold their random start
        statuses = np.where(np.any(visits, axis=0), Status.trained, origins).astype(np.uint8)

        def write(root: Location, folder: str) -> list[TablePartition]:
            return self._write(root, folder) + [
                write_partition(root, folder, "status", number, stride, statuses[number::stride], group.pulse.step)
                for number in range(group.rank, stride, group.size)
            ]

        _, tables = write_tables(group, stage, "", stride, write)
        table_bytes = sum(each.num_bytes for each in self.components)
        all_cpu_seconds, all_table_bytes = zip(*group.gather([cpu_seconds, table_bytes]), strict=True)
        metrics = {
            "ranks": group.size,
            "hosts": self.job.settings.hosts,
            "device": group.device.type,
            "partitions": stride,
            "streamed": self.layout.streamed,
            "seconds": round(progress.seconds, 3),
            "cpu_seconds": round(sum(all_cpu_seconds), 3),
            "table_bytes_per_rank": max(all_table_bytes),
            "resumes": len((stage / "resumes").children()),
            "pairs": progress.pairs,
            "losses": progress.losses,
            "parent": self.job.parent and self.job.parent.version,
            "drift": drift,
        }
        return Trained(tables=tables, vectors=[each.component.sources for each in self.components], metrics=metrics)
