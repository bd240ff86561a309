"""The skip-gram training loop. One rank runs the same code as many, with a ring of one."""

import math

import numpy as np
import torch

from graphmill.dataset.features import load_features
from graphmill.errors import InputError
from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import Status, TablePartition, Tables, Trained
from graphmill.store.tables import write_partition
from graphmill.train.checkpoints import write_tables
from graphmill.train.cold_start import infer_vectors
from graphmill.train.devices import device_memory
from graphmill.train.distributed.group import Group
from graphmill.train.job import WalkJob
from graphmill.train.skipgram.backend import Backend, Negatives, Rates, Routing
from graphmill.train.skipgram.cpu import CpuBackend
from graphmill.train.skipgram.layout import Layout, pairs_per_walk, plan_layout, require_host_memory
from graphmill.train.skipgram.partitions import Partitions
from graphmill.train.skipgram.rates import context_share, max_length, rate_factors, start_length
from graphmill.train.skipgram.samples import count_visits, read_sweeps
from graphmill.train.skipgram.sweep import Sweeper
from graphmill.train.skipgram.warm import WarmStart
from graphmill.train.state import TrainingState, random_key

# An untrained pair costs 0.7 for each of its terms, so a mean this high means that the tables have blown up.
_MAX_LOSS_PER_TERM = 50.0
_NUM_CLIPS = 32  # at most, in a training. Each is a pass over the tables


def train_skipgram(job: WalkJob, group: Group) -> Trained:
    backend = _backend(group.device, group.threads)
    _compile(backend, job, group.device)
    group.join()
    return Trainer(job, group, backend).run()


def _backend(device: torch.device, threads: int) -> Backend:
    if device.type == "cpu":
        return CpuBackend(threads)
    from graphmill.train.skipgram.gpu import GpuBackend

    return GpuBackend(device)


def _compile(backend: Backend, job: WalkJob, device: torch.device) -> None:
    """Run the kernels once on a scrap of data, so that no rank waits for another's compiler."""
    zeros = torch.zeros((1, 2), dtype=torch.int32, device=device)
    pairs, _ = backend.make_pairs(zeros, None, Routing(zeros[:, :1].contiguous(), zeros[0, :1] + 1))
    table = torch.zeros((1, job.model.components[0].width), device=device)
    backend.train(
        table, table, pairs, Negatives(zeros, 0, job.model.negatives, 0), Rates(0.0, table[0, :1], table[0, :1])
    )
    backend.take_loss()


class Trainer:
    def __init__(self, job: WalkJob, group: Group, backend: Backend) -> None:
        self.job, self.group, self.backend = job, group, backend
        self.pairs_per_walk = pairs_per_walk(job.model.context_window, job.walks.walks.row_shape[0])
        self.layout = self._agree_on_layout()
        self.components = [Partitions(each, job.types, self.layout, group) for each in job.model.components]
        self.warm = job.parent and WarmStart(job, job.parent, group, self.components)
        self.state = TrainingState(job, group, job.num_walks, "pairs")

    def run(self) -> Trained:
        job, group, state = self.job, self.group, self.state
        visits = self._use_counts()
        self._start(visits)
        sweeper = Sweeper(job, group, self.backend, self.components, self.layout)
        step = math.ceil(self.layout.sweep_pairs * group.size / self.pairs_per_walk)
        for positions, walks in read_sweeps(job, group, state.progress.position, step):
            rate = job.model.learning_rate * (1 - (positions.start + positions.stop) / 2 / job.num_walks)
            num_pairs = sweeper.sweep(positions.start, walks, rate)
            self._clip_if_due(positions)
            mine = torch.tensor([*self.backend.take_loss(), num_pairs, state.checkpoint_is_due], dtype=torch.float64)
            loss, num_scored, num_pairs, num_due = group.sum(mine).tolist()
            mean = loss / num_scored if num_scored else None
            state.advance(positions.stop, int(num_pairs), mean, _MAX_LOSS_PER_TERM * (1 + job.model.negatives))
            if num_due and positions.stop < job.num_walks:
                self._require_finite()
                state.save(self.layout.num_partitions, self._write)
        self._require_finite()
        return self._finish(visits)

    def _agree_on_layout(self) -> Layout:
        job, group = self.job, self.group
        offers = group.gather([group.device.type, group.threads, device_memory(job.settings, group.device)])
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

    def _use_counts(self) -> list[Array]:
        """Set the negatives and the rows' rates. Returns, for each component, which rows training will touch."""
        job, stored, visits = self.job, self.job.walks.walks, []
        self.group.heartbeat.set_progress(0, "counting visits")
        as_source, as_target = count_visits(job, self.group)
        # The pairs are those of a cold start, so that a warm one does not undo its shortness with longer steps.
        passes = job.num_walks / job.share / max(1, min(job.num_walks, stored.rows))
        pairs_per_visit = passes * (self.pairs_per_walk / stored.row_shape[0] if job.model.context_window else 1)
        for each in self.components:
            sources, targets = each.component.sources, each.component.targets
            counts = (
                {sources: as_source + as_target} if sources == targets else {sources: as_source, targets: as_target}
            )
            each.set_frequencies(as_target)
            for table, count in counts.items():
                each.set_factors(table, rate_factors(count * pairs_per_visit, job.model.learning_rate))
            visits.append(counts[sources] > 0)
        return visits

    def _start(self, visits: list[Array]) -> None:
        def begin() -> None:
            length = start_length(self.job.num_nodes, self.job.model.dim) if self.job.model.context_window else 0
            for number, each in enumerate(self.components):
                each.initialize(random_key(self.job.seed, number), length)
            if self.warm:
                self.warm.copy(visits)

        def load(root: Location, tables: Tables) -> None:
            for each in self.components:
                each.load(root, tables)

        # Even before a resume, since a warm start measures its drift from here.
        begin()
        self.state.resume(load, begin)

    def _clip_if_due(self, positions: range) -> None:
        job = self.job
        before, after = (_NUM_CLIPS * position // job.num_walks for position in (positions.start, positions.stop))
        if job.model.context_window and after > before:
            for each in self.components:
                each.clip_lengths(max_length(job.num_nodes, job.model.dim, job.model.negatives))

    def _require_finite(self) -> None:
        self.state.require_sound(all(each.is_finite() for each in self.components))

    def _fill_in_from_features(self, statuses: Array) -> None:
        job, group = self.job, self.group
        if not (features := load_features(Location(job.graph_url), job.features, job.num_nodes, group.heartbeat.step)):
            return
        trained = statuses == Status.trained
        for each in self.components:
            for rows, vectors in infer_vectors(
                features, job.types, trained, each.own_sources, each.read_sources, group.sum_array, group.size
            ):
                each.write_sources(rows, vectors)
                statuses[rows] = Status.inferred

    def _write(self, root: Location, folder: str) -> list[TablePartition]:
        return [written for each in self.components for written in each.write(root, folder)]

    def _context_share(self) -> float:
        job = self.job
        if job.parent:  # a lineage keeps its share, or the vectors would leave their space
            return job.parent.context_share
        return context_share(job.num_nodes, job.model.dim) if job.model.context_window else 0

    def _finish(self, visits: list[Array]) -> Trained:
        group, stride, stage = self.group, self.layout.num_partitions, Location(self.job.stage_url)
        group.heartbeat.set_progress(1, "writing the tables")
        share = self._context_share()
        for each in self.components:
            each.add_targets_to_sources(share)
        drift = self.warm.align() if self.warm else {}
        origins = self.warm.origins if self.warm else np.zeros(self.job.num_nodes, np.uint8)
        for each, visited in zip(self.components, visits, strict=True):
            for table in each.component.tables if self.job.model.context_window else [each.component.sources]:
                each.clear(table, ~visited & (origins == Status.cold))  # these still hold their random start
        statuses = np.where(np.any(visits, axis=0), Status.trained, origins).astype(np.uint8)
        self._fill_in_from_features(statuses)

        def write(root: Location, folder: str) -> list[TablePartition]:
            return self._write(root, folder) + [
                write_partition(root, folder, "status", number, stride, statuses[number::stride], group.heartbeat.step)
                for number in range(group.rank, stride, group.size)
            ]

        _, tables = write_tables(group, stage, "", stride, write)
        metrics = {
            **self.state.record(),
            "partitions": stride,
            "streamed": self.layout.streamed,
            "table_bytes_per_rank": max(group.gather(sum(each.num_bytes for each in self.components))),
            "drift": drift,
        }
        vectors = [each.component.sources for each in self.components]
        return Trained(tables=tables, vectors=vectors, metrics=metrics, context_share=share)
