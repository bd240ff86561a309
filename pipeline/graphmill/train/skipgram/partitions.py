"""The partitions that a rank holds: where they live, how they move, and how they are saved and loaded."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel, vectorized
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, TablePartition, Tables
from graphmill.store.tables import read_partitions, write_partition
from graphmill.train.devices import HostRows
from graphmill.train.distributed.group import Group
from graphmill.train.settings.skipgram import Component
from graphmill.train.skipgram.host_memory import host_zeros
from graphmill.train.skipgram.layout import Layout
from graphmill.train.skipgram.negatives import alias_table, pools_of, table_size
from graphmill.train.skipgram.schedule import Block, Move, Slot, ring, tournament
from graphmill.walks.sampling import fraction, mix

_CHUNK_ROWS = 1 << 16


class Partition(NamedTuple):
    rows: Tensor  # [rows, width]
    factors: Tensor  # [rows]: of the learning rate
    aliases: Tensor  # for drawing negatives, and so empty in a table that holds only sources


@kernel
def _starting_rows(key: int, first_row: int, stride: int, bound: float, out: Array) -> None:
    """Random values that depend on the row alone, however the table is cut."""
    for place in range(len(out)):
        row_key = mix(key, first_row + place * stride)
        for column in range(out.shape[1]):
            out[place, column] = (2 * fraction(mix(row_key, column)) - 1) * bound


@vectorized
def _clip_rows(longest: float, rows: Array) -> None:
    for row in range(len(rows)):
        square = np.float32(0)
        for column in range(rows.shape[1]):
            square += rows[row, column] * rows[row, column]
        if square > longest * longest:
            factor = np.float32(longest / np.sqrt(square))
            for column in range(rows.shape[1]):
                rows[row, column] *= factor


class Partitions:
    """One component's partitions on this rank."""

    def __init__(self, component: Component, types: list[NodeType], layout: Layout, group: Group) -> None:
        self.component = component
        if component.sources == component.targets:
            self.schedule = tournament(component.sources, layout.num_partitions, group.size)
        else:
            self.schedule = ring(component.sources, component.targets, layout.num_partitions, group.size)
        self.count = layout.num_partitions
        self.pools = [pools_of(types, each, layout.num_partitions) for each in range(layout.num_partitions)]
        self._num_nodes, self._layout, self._group = types[-1].stop_row, layout, group
        self._home = torch.device("cpu") if layout.streamed else group.device
        self._held = {slot: self._allocate(slot) for slot, rank in self.schedule.homes.items() if rank == group.rank}
        self._visiting: dict[Slot, Partition] = {}  # copies on the device, when streaming
        self._requests: list[Any] = []
        self._arriving: set[Slot] = set()
        self._leaving: list[Partition] = []

    @property
    def num_bytes(self) -> int:
        return sum(tensor.nbytes for partition in self._held.values() for tensor in partition)

    def set_frequencies(self, frequencies: Array) -> None:
        for (table, number), partition in self._held.items():
            if table == self.component.targets:
                aliases = alias_table(self.pools[number], frequencies[number :: self.count])
                partition.aliases.copy_(torch.from_numpy(aliases))

    def set_factors(self, table: str, factors: Array) -> None:
        for slot, partition in self._held.items():
            if slot.table == table:
                partition.factors.copy_(torch.from_numpy(factors[slot.partition :: self.count]))

    def initialize(self, key: int, length: float) -> None:
        """With a `length`, a node's rows start equal in all tables. Without, sources are tiny and targets zero."""
        stride, dim = self.count, self.component.dim
        bound = max(1 / dim, length * (3 / dim) ** 0.5)
        sources, targets = self._table(self.component.sources), self._table(self.component.targets)

        def fill(number: int, start: int) -> None:
            span = slice(start, start + _CHUNK_ROWS)
            chunk = np.empty(sources[number][span].shape, np.float32)
            _starting_rows(key, number + start * stride, stride, bound, chunk)
            targets[number][span] = 0  # first, since the two may be one table
            sources[number][span] = torch.from_numpy(chunk)
            if length:
                targets[number][span] = sources[number][span]
            self._group.heartbeat.step()

        with ThreadPoolExecutor(self._group.threads) as pool:
            for number, rows in sources.items():
                list(pool.map(partial(fill, number), range(0, len(rows), _CHUNK_ROWS)))

    def for_block(self, block: Block) -> tuple[Partition, Partition]:
        """Return the block's source and target on the device, waiting for them if they are on their way."""
        if self._arriving.intersection(block):
            self._finish_moves()
        if not self._layout.streamed:
            return self._held[block.source], self._held[block.target]
        self._send_home([slot for slot in self._visiting if slot not in block])
        for slot in set(block) - set(self._visiting):
            self._visiting[slot] = Partition(*(each.to(self._group.device, copy=True) for each in self._held[slot]))
        return self._visiting[block.source], self._visiting[block.target]

    def start_moves(self, moves: list[Move]) -> None:
        self._finish_moves()
        self._send_home([move.slot for move in moves if move.slot in self._visiting])
        transfers = []
        for slot, sender, receiver in moves:
            if sender == self._group.rank:
                partition = self._held.pop(slot)
                self._leaving.append(partition)
            elif receiver == self._group.rank:
                partition = self._held[slot] = self._allocate(slot)
                self._arriving.add(slot)
            else:
                continue
            transfers += [(tensor, sender, receiver) for tensor in partition]
        self._requests = self._group.start_transfers(transfers)

    def settle(self) -> None:
        """End a sweep: every partition is then at home and up to date."""
        self._finish_moves()
        self._group.synchronize()
        self._send_home(list(self._visiting))

    def clear(self, table: str, which: Array) -> None:
        """Zero the rows for which `which`, an array over all rows, is true."""
        for number, rows in self._table(table).items():
            rows[torch.from_numpy(which[number :: self.count].copy())] = 0

    def clip_lengths(self, longest: float) -> None:
        with ThreadPoolExecutor(self._group.threads) as pool:
            for rows, _, _ in self._held.values():
                if self._home.type == "cuda":
                    rows.renorm_(p=2, dim=0, maxnorm=longest)
                else:  # torch would go over the rows twice
                    list(pool.map(partial(_clip_rows, longest), (chunk.numpy() for chunk in rows.split(_CHUNK_ROWS))))
                self._group.heartbeat.step()

    def add_targets_to_sources(self, share: float) -> None:
        """Between sweeps, a rank holds the same partitions of both tables."""
        for number, rows in self._table(self.component.sources).items() if share else ():
            rows.add_(self._table(self.component.targets)[number], alpha=share)
            self._group.heartbeat.step()

    def own_sources(self, rows: Array) -> Array:
        """Those of `rows` whose source this rank holds."""
        own: Array = rows[np.isin(rows % self.count, list(self._table(self.component.sources)))]
        return own

    def read_sources(self, rows: Array) -> Array:
        values = np.empty((len(rows), self.component.dim), np.float32)
        for number, held in self._table(self.component.sources).items():
            here = rows % self.count == number
            values[here] = held[torch.from_numpy(rows[here] // self.count)].cpu().numpy()
        return values

    def write_sources(self, rows: Array, values: Array) -> None:
        """Set those of `rows` whose source this rank holds."""
        for number, held in self._table(self.component.sources).items():
            here = rows % self.count == number
            held[torch.from_numpy(rows[here] // self.count)] = torch.from_numpy(values[here]).to(self._home)

    def add_anywhere(self, table: str, rows: Array, values: Array) -> None:
        """Add `values` to `rows`, on whichever ranks hold them. All ranks call this together."""
        homes = np.array([self.schedule.homes[Slot(table, number)] for number in range(self.count)])[rows % self.count]
        order, group = np.argsort(homes, kind="stable"), self._group
        sent = np.bincount(homes, minlength=group.size).tolist()
        received = group.all_to_all(torch.tensor(sent), [1] * group.size, [1] * group.size).tolist()
        my_rows, my_values = (
            group.all_to_all(torch.from_numpy(each[order]), sent, received) for each in (rows, values)
        )
        for number, held in self._table(table).items():
            here = my_rows % self.count == number
            held.index_add_(0, (my_rows[here] // self.count).to(self._home), my_values[here].to(self._home))

    def rotate(self, rotation: Array) -> None:
        matrix = torch.from_numpy(rotation).to(self._home)
        for table in self.component.tables:
            for chunk in (chunk for rows in self._table(table).values() for chunk in rows.split(_CHUNK_ROWS)):
                chunk.copy_(chunk @ matrix)
                self._group.heartbeat.step()

    def is_finite(self) -> bool:
        extremes = [each.rows.aminmax() for each in self._held.values() if len(each.rows)]
        return all(bool(value.isfinite()) for pair in extremes for value in pair)

    def write(self, root: Location, folder: str) -> list[TablePartition]:
        tick, threads = self._group.heartbeat.step, self._group.threads
        return [
            write_partition(root, folder, table, number, self.count, HostRows(rows), tick, threads)
            for table in self.component.tables
            for number, rows in self._table(table).items()
        ]

    def load(self, root: Location, tables: Tables) -> None:
        for table in self.component.tables:
            mine = self._table(table)
            for number, place, rows in read_partitions(root, tables, table, list(mine), self.count):
                mine[number][place : place + len(rows)] = torch.from_numpy(rows)
                self._group.heartbeat.step()

    def _table(self, table: str) -> dict[int, Tensor]:
        """This rank's partitions of a table, without their padding."""
        held = sorted(self._held.items())
        return {slot.partition: each.rows[:, : self.component.dim] for slot, each in held if slot.table == table}

    def _allocate(self, slot: Slot) -> Partition:
        stride, width = self.count, self.component.width
        num_rows = len(range(slot.partition, self._num_nodes, stride))
        num_aliases = table_size(self.pools[slot.partition]) if slot.table == self.component.targets else 0
        aliases = torch.zeros((num_aliases, 2), dtype=torch.int32, device=self._home)
        factors = torch.zeros(num_rows, device=self._home)
        if self._home.type == "cuda":
            return Partition(torch.zeros((num_rows, width), device=self._home), factors, aliases)
        return Partition(host_zeros((num_rows, width), np.float32, self._group.device), factors, aliases)

    def _finish_moves(self) -> None:
        self._group.finish_transfers(self._requests)
        self._requests, self._arriving, self._leaving = [], set(), []

    def _send_home(self, slots: Iterable[Slot]) -> None:
        for slot in slots:
            self._held[slot].rows.copy_(self._visiting.pop(slot).rows)
