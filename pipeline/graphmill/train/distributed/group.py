"""The process group of one training run, and its collectives. Nothing is pickled."""

import datetime as dt
import json
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from graphmill.config.train import Train
from graphmill.runtime.arrays import Array
from graphmill.runtime.usage import usable_cores
from graphmill.train.distributed.cards import Card, require_own_cards
from graphmill.train.distributed.heartbeat import Heartbeat, LostPeerError

Result = TypeVar("Result")


class Group:
    """Host tensors travel by gloo and device tensors by NCCL. With one rank, collectives are no-ops."""

    def __init__(self, settings: Train, device: torch.device, heartbeat: Heartbeat) -> None:
        self.rank, self.size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self.local_size = int(os.environ["LOCAL_WORLD_SIZE"])
        self.device, self.heartbeat, self._settings = device, heartbeat, settings
        self._process_groups: dict[str, Any] = {}
        self.threads = 1 if settings.deterministic else max(1, usable_cores() // self.local_size)

    def join(self) -> None:
        """Wait for every rank, however late, and only then start the shorter timeout of training."""
        self.connect()
        if self.size > 1:
            with self._communicating():
                dist.barrier()
        self.heartbeat.start()

    def connect(self) -> None:
        """For ranks that must agree on something before they prepare, and `join` after that."""
        if self.size > 1 and not self._process_groups:
            timeout = dt.timedelta(seconds=self._settings.timeout_seconds)
            with self._communicating():
                dist.init_process_group("gloo", timeout=dt.timedelta(seconds=self._settings.join_seconds))
                dist.barrier()
                self._process_groups["cpu"] = dist.new_group(backend="gloo", timeout=timeout)
            if self.device.type == "cuda":
                require_own_cards([Card(*each) for each in self.gather(self._card())])
                with self._communicating():
                    self._init_nccl(timeout)

    def _card(self) -> Card:
        uuid = torch.cuda.get_device_properties(self.device).uuid
        return Card(str(uuid), int(os.environ["GROUP_RANK"]), socket.gethostname())

    def _init_nccl(self, timeout: dt.timedelta) -> None:
        # The training kernel fills the GPU, so a transfer has to be placed before it.
        options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
        # NCCL's watchdog aborts the rank that waits, so `synchronize` must give up first.
        nccl = self._process_groups["cuda"] = dist.new_group(backend="nccl", timeout=3 * timeout, pg_options=options)
        # NCCL connects on first use. Its buffers must exist before the layout is planned by free memory.
        dummy = torch.zeros(self.size, device=self.device)
        dist.all_to_all_single(torch.empty_like(dummy), dummy, group=nccl)
        torch.cuda.synchronize(self.device)

    def synchronize(self) -> None:
        """NCCL's calls return at once. Wait for the GPU here, so that a lost peer is not taken for a stall."""
        if self.size > 1 and self.device.type == "cuda":
            done, deadline = torch.cuda.Event(), time.monotonic() + self._settings.timeout_seconds
            done.record()
            with self._communicating():
                while not done.query():
                    if time.monotonic() > deadline:
                        raise LostPeerError("timed out waiting for another rank")
                    time.sleep(0.0002)

    def close(self) -> None:
        if self.size > 1:
            self.gather(None)
            dist.destroy_process_group()

    def sum(self, values: Tensor) -> Tensor:
        """Add up `values` over the ranks, in place."""
        return self._reduce(values, dist.ReduceOp.SUM)

    def sum_array(self, values: Array) -> Array:
        """This also counts as progress."""
        self.heartbeat.step()
        return self.sum(torch.from_numpy(np.ascontiguousarray(values))).numpy()

    def maximum(self, values: Tensor) -> Tensor:
        return self._reduce(values, dist.ReduceOp.MAX)

    def _reduce(self, values: Tensor, operation: Any) -> Tensor:
        if self.size > 1:
            with self._communicating():
                dist.all_reduce(values, operation, self._process_groups[values.device.type])
        return values

    def gather(self, value: Any) -> list[Any]:
        """Return every rank's JSON value."""
        if self.size == 1:
            return [value]
        mine = torch.from_numpy(np.frombuffer(json.dumps(value).encode(), np.uint8).copy())
        [texts] = self.gather_rows(mine)
        return [json.loads(text.numpy().tobytes()) for text in texts]

    def gather_rows(self, *tensors: Tensor) -> list[tuple[Tensor, ...]]:
        """For each of some tensors of one length, return every rank's."""
        if self.size == 1:
            return [(rows,) for rows in tensors]
        lengths = torch.zeros(self.size, dtype=torch.int64)
        lengths[self.rank] = len(tensors[0])
        sizes = self.sum(lengths).tolist()
        return [
            self.all_to_all(torch.cat([rows] * self.size), [len(rows)] * self.size, sizes).split(sizes)
            for rows in tensors
        ]

    def run_with_keepalive(self, work: Callable[[], Result]) -> Result:
        """Do `work`, such as a write, which may take one rank far longer than the timeout, and another no time.

        The ranks keep answering each other until all are done. Work that stalls still shows in the heartbeat.
        """
        if self.size == 1:
            return work()
        pool = ThreadPoolExecutor(1)
        future = pool.submit(work)
        pool.shutdown(wait=False)
        while True:
            done = bool(wait([future], 0.2).done)
            busy = torch.tensor([int(not done)])
            with self._communicating(is_progress=done):
                dist.all_reduce(busy, group=self._process_groups["cpu"])
            if not busy:
                return future.result()

    def all_to_all(self, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        """Send the first `sent[0]` rows to rank 0, and so on. Return what came, in rank order."""
        if self.size == 1:
            return rows
        result = rows.new_empty((sum(received), *rows.shape[1:]))
        with self._communicating():
            dist.all_to_all_single(result, rows, received, sent, group=self._process_groups[rows.device.type])
        if rows.is_cuda:
            self.synchronize()
        return result

    def start_transfers(self, transfers: Sequence[tuple[Tensor, int, int]]) -> list[Any]:
        """Start moving each (tensor, sender, receiver). Both ends list their transfers in the same order."""
        operations = [
            dist.P2POp(
                dist.isend if sender == self.rank else dist.irecv,
                tensor,
                receiver if sender == self.rank else sender,
                self._process_groups[tensor.device.type],
            )
            for tensor, sender, receiver in transfers
            if tensor.numel()
        ]
        with self._communicating():
            return dist.batch_isend_irecv(operations) if operations else []

    def finish_transfers(self, requests: list[Any]) -> None:
        with self._communicating():
            for request in requests:
                request.wait()

    @contextmanager
    def _communicating(self, is_progress: bool = True) -> Iterator[None]:
        try:
            with self.heartbeat.waiting(is_progress):
                yield
        except (torch.OutOfMemoryError, torch.AcceleratorError):
            raise
        except RuntimeError as error:
            timed_out = "timed out" in str(error).lower() or "timeout" in str(error).lower()
            raise LostPeerError("timed out waiting for another rank" if timed_out else "lost another rank") from error
