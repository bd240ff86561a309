"""The training loop of the autograd models. The ranks add up their gradients, and so stay copies of each other."""

import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from graphmill.dataset.features import Features, load_features
from graphmill.runtime.arrays import Array
from graphmill.runtime.usage import usable_memory
from graphmill.store.edge_types import EDGE_VECTORS
from graphmill.store.location import Location
from graphmill.store.outputs import Status, TablePartition, Tables, Trained, relation_table
from graphmill.store.tables import read_partitions, write_partition
from graphmill.store.weights import TOKEN_HASHES, TOKEN_VECTORS
from graphmill.train.checkpoints import write_tables
from graphmill.train.cold_start import infer_vectors
from graphmill.train.devices import HostRows, device_memory
from graphmill.train.distributed.group import Group
from graphmill.train.job import FactJob, GraphJob, NeuralJob, SessionJob
from graphmill.train.neural.adam import Adam
from graphmill.train.neural.objective import Embedded, Objective
from graphmill.train.neural.start import WarmStart, copy_walk_vectors
from graphmill.train.neural.threads import ThreadBudget
from graphmill.train.settings.placement import GraphSize, Placement, Room
from graphmill.train.state import TrainingState, random_key

_MAX_LOSS = 1e4
# A loss on cosines stays bounded however far the weights have flown, so they are watched too.
_MAX_WEIGHT = 1e4
_WEIGHTS = "weights/"


def train_neural(
    job: NeuralJob,
    group: Group,
    folder: Path,
    make_objective: Callable[[Features | None, Placement], Objective],
) -> Trained:
    """`folder` is local, and shared by this host's ranks."""
    torch.set_num_threads(group.threads)
    torch.set_flush_denormal(True)  # a softmax's tiny odds would otherwise slow its products tenfold
    torch.manual_seed(random_key(job.seed))
    group.connect()
    placement = agree_on_placement(job, group)
    if placement.shards > 1:
        group.heartbeat.log(f"the table is too large for one device, so it is sharded over {placement.shards} ranks")
    if placement.fanouts != job.model.place(_size_of(job), Room()).fanouts:
        how = "samples neighbours" if placement.fanouts else "uses the whole graph"
        group.heartbeat.log(f"with the memory that is free, it {how}")
        # The two ways take different steps, so neither can go on from the other's checkpoint.
        job = job.model_copy(update={"identity": job.identity | {"fanouts by memory": placement.fanouts or "none"}})
    features = load_features(Location(job.graph_url), job.features, job.num_nodes, group.heartbeat.step)
    objective = make_objective(features, placement)
    group.join()
    return Trainer(job, group, objective, folder).run()


def _size_of(job: NeuralJob) -> GraphSize:
    if isinstance(job, SessionJob):
        return GraphSize(job.num_nodes)
    relations = {each.direction.relation for each in job.graph.adjacencies if each.shards}
    return GraphSize(job.num_nodes, 2 * job.graph.stats["num_edges"], len(relations))


def agree_on_placement(job: NeuralJob, group: Group) -> Placement:
    free = min(group.gather(device_memory(job.settings, group.device) or usable_memory() // group.local_size))
    placement = job.model.place(_size_of(job), Room(free, group.size, group.device.type == "cuda"))
    job.model.require_room(job.num_nodes, placement, free)
    return placement


class Trainer:
    def __init__(self, job: NeuralJob, group: Group, objective: Objective, folder: Path) -> None:
        self.job, self.group, self.objective, self.folder = job, group, objective, folder
        self.ids = objective.inputs.ids
        self.weights = dict(objective.network.to(group.device).named_parameters())
        self.first_weights = {name: weight.detach().clone() for name, weight in self.weights.items()}
        # Every gradient is a view of this, so that they travel together.
        self.gradients = torch.zeros(sum(each.numel() for each in self.weights.values()), device=group.device)
        views = self.gradients.split([each.numel() for each in self.weights.values()]) if self.weights else ()
        for weight, view in zip(self.weights.values(), views, strict=True):
            weight.grad = view.view_as(weight)
        self.optimizer = Adam(self.weights, job.model.weight_decay)
        self.state = TrainingState(job, group, objective.steps.total, "examples")
        self.from_walks = isinstance(job, GraphJob) and bool(job.start)
        self.warm = job.parent and WarmStart(job, job.parent, group)

    def run(self) -> Trained:
        self.objective.prepare()
        self._begin()
        self.state.resume(self._load, self._begin)
        threads = ThreadBudget(self.group.threads, self.group.local_size)
        for step in range(self.state.progress.position, self.objective.steps.total):
            threads.adjust()
            if self._step(step) and step + 1 < self.objective.steps.total:
                self._require_bounded()
                self.state.save(self.ids.shards, partial(self._write, self._state()))
        self._require_bounded()
        with torch.no_grad():
            return self._finish()

    @torch.no_grad()
    def _begin(self) -> None:
        for number, table in enumerate(self.objective.inputs.tables.values()):
            table.initialize(random_key(self.job.seed, number))
        for name, weight in self.weights.items():
            weight.copy_(self.first_weights[name])
        self.optimizer.reset()
        if self.warm:
            self.warm.copy(self.objective.inputs, self.weights)
        elif isinstance(self.job, GraphJob):
            copy_walk_vectors(self.job, self.objective.inputs, self.group)

    def _step(self, step: int) -> bool:
        """Returns whether a checkpoint is due."""
        model, group = self.job.model, self.group
        torch.manual_seed(random_key(self.job.seed, step, group.rank))  # for dropout
        loss, count = self.objective.loss(step)
        (loss / max(count, 1)).backward()
        rate = model.learning_rate * self.objective.steps.rate(step)
        if self.weights:
            group.sum(self.gradients)
            self.optimizer.step(rate)
            self.gradients.zero_()
        for table in self.objective.inputs.tables.values():
            table.update(step, rate, model.weight_decay)
        group.synchronize()
        total, num_due = group.sum(torch.tensor([loss.item(), self.state.checkpoint_is_due])).tolist()
        self.state.advance(step + 1, count, total / count if count else None, _MAX_LOSS)
        return bool(num_due)

    def _state(self) -> dict[str, Tensor]:
        """Everything that a resume needs, as tensors that can be filled in place."""
        parts = {name: table.state() for name, table in self.objective.inputs.tables.items()}
        parts |= {
            name: {"weight": weight.detach(), **self.optimizer.state[name]} for name, weight in self.weights.items()
        }
        return {f"{name}/{key}": torch.atleast_1d(each) for name, part in parts.items() for key, each in part.items()}

    def _require_bounded(self) -> None:
        floats = [
            *self.weights.values(),
            *(table.values for table in self.objective.inputs.tables.values() if len(table.values)),
        ]
        self.state.require_sound(all(bool(value.abs() < _MAX_WEIGHT) for each in floats for value in each.aminmax()))

    def _write(self, arrays: Mapping[str, Tensor | Array], root: Location, folder: str) -> list[TablePartition]:
        """Beside a sharded ID table, the others are stored in as many partitions. Published weights stay whole."""
        group, shards, written = self.group, self.ids.shards, []
        write = partial(write_partition, root, folder, tick=group.heartbeat.step, threads=group.threads)
        for number, (name, rows) in enumerate(arrays.items()):
            if shards > 1 and not name.startswith(_WEIGHTS):
                own = HostRows(rows if _is_of_ids(name) else rows[group.rank :: shards])
                written.append(write(name, group.rank, shards, own))
            elif number % group.size == group.rank:
                written.append(write(name, 0, 1, HostRows(rows)))
        return written

    def _load(self, root: Location, tables: Tables) -> None:
        for name, tensor in self._state().items():
            shard, shards = (self.ids.shard, self.ids.shards) if _is_of_ids(name) else (0, 1)
            for _, place, rows in read_partitions(root, tables, name, [shard], shards) if len(tensor) else ():
                tensor[place : place + len(rows)] = torch.from_numpy(rows)
                self.group.heartbeat.step()

    def _scratch(self, width: int) -> Array:
        with tempfile.TemporaryFile(dir=self.folder) as file:
            return np.memmap(file, np.float32, "w+", shape=(self.job.num_nodes, width))

    def _finish(self) -> Trained:
        group, inputs = self.group, self.objective.inputs
        group.heartbeat.set_progress(1, "computing the vectors")
        started = self.warm.origins != Status.cold if self.warm else np.full(self.job.num_nodes, self.from_walks)
        # The others still hold their random start, which would be noise in their own and their neighbours' vectors.
        self.ids.values.masked_fill_(~(self.ids.used | self.ids.own(started))[:, None], 0)
        embedded = self.objective.embed(self._scratch)
        self._fill_in_from_features(embedded)
        drift = self.warm.carry(embedded) if self.warm else {}

        group.heartbeat.set_progress(1, "writing the tables")
        weights: dict[str, Tensor | Array] = dict(self.weights)
        if inputs.features:
            weights |= {TOKEN_HASHES: inputs.features.tokens, TOKEN_VECTORS: inputs.tables["tokens"].values}
        if edge_types := self.job.edge_types if isinstance(self.job, FactJob) else None:
            weights[EDGE_VECTORS] = inputs.tables[EDGE_VECTORS].values
        arrays: dict[str, Tensor | Array] = {
            "vector": embedded.vectors,
            "input": self.ids.values,
            "status": embedded.statuses.astype(np.uint8),
            **{relation_table(name): vectors for name, vectors in embedded.by_relation.items()},
            **{_WEIGHTS + name: weight for name, weight in weights.items()},
        }
        _, tables = write_tables(group, Location(self.job.stage_url), "", self.ids.shards, partial(self._write, arrays))
        stored = {each.table: each for each in tables.partitions}
        by_node = [each for each in tables.partitions if not each.table.startswith(_WEIGHTS)]
        return Trained(
            tables=Tables(num_partitions=tables.num_partitions, partitions=by_node),
            vectors=["vector"],
            weights={name: stored[_WEIGHTS + name].rows for name in weights},
            relations=list(embedded.by_relation),
            edge_types=edge_types,
            metrics={
                **self.state.record(),
                "steps": self.objective.steps.total,
                "partitions": self.ids.shards,
                "drift": drift,
            },
        )

    def _fill_in_from_features(self, embedded: Embedded) -> None:
        if not (features := self.objective.inputs.features):
            return
        group, known = self.group, embedded.statuses != Status.cold
        for vectors in (embedded.vectors, *embedded.by_relation.values()):
            for rows, inferred in infer_vectors(
                features,
                self.job.types,
                known,
                lambda rows: rows[group.rank :: group.size],
                vectors.__getitem__,
                group.sum_array,
                group.size,
            ):
                vectors[rows], embedded.statuses[rows] = inferred, Status.inferred


def _is_of_ids(name: str) -> bool:
    return name.partition("/")[0] == "input"
