"""The real kernels against the torch reference: in Triton's interpreter, and on a card where there is one."""

import math
import os
import runpy
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch import Tensor

pytest.importorskip("triton")

from graphmill.cli.selftest import synthetic
from graphmill.errors import InputError
from graphmill.runtime.arrays import Array
from graphmill.train.distributed.group import Group
from graphmill.train.distributed.heartbeat import Heartbeat
from graphmill.train.job import WalkJob
from graphmill.train.skipgram import cpu_kernel, gpu
from graphmill.train.skipgram.backend import Backend, Negatives, Rates
from graphmill.train.skipgram.cpu import CpuBackend
from graphmill.train.skipgram.cpu_kernel import TILE
from graphmill.train.skipgram.gpu_kernel import STEP_PAIRS
from graphmill.train.skipgram.trainer import Trainer
from graphmill.walks.sampling import fill_alias
from train.reference import train_tile

needs_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")

KEY = (1 << 62) - 12345
FULL_RATE = 0.01  # low enough that no row of a single program is slowed


class Device(NamedTuple):
    name: str
    call: Callable[..., Any]  # passes the device's name first
    tolerance: float


@pytest.fixture(scope="module")
def interpreter() -> Iterator[Device]:
    """Triton chooses to interpret when it is imported, so that takes a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        with patch.dict(os.environ, TRITON_INTERPRET="1", OMP_NUM_THREADS="1"):
            pool.submit(int).result()
        yield Device("cpu", lambda work, *arguments: pool.submit(work, "cpu", *arguments).result(), 2e-4)


@pytest.fixture(params=["interpreter", pytest.param("card", marks=[pytest.mark.gpu, needs_card])])
def device(request: pytest.FixtureRequest) -> Device:
    if request.param == "card":
        # TF32 keeps ten bits, and a source's change goes through three products.
        return Device("cuda", lambda work, *arguments: work("cuda", *arguments), 5e-3)
    interpreted: Device = request.getfixturevalue("interpreter")
    return interpreted


class Block(NamedTuple):
    tables: Array  # [1 or 2, rows, width]: the sources first and the targets last
    pairs: Array
    aliases: Array
    num_negatives: int
    rate: float
    factors: Array | None = None  # for each table and row

    def rates(self, device="cpu"):
        factors = torch.ones(self.tables.shape[:2]) if self.factors is None else torch.tensor(self.factors)
        return Rates(self.rate, factors[0].to(device), factors[-1].to(device))

    def negatives(self) -> Array:
        drawn = np.empty((math.ceil(len(self.pairs) / TILE), self.num_negatives), np.int32)
        cpu_kernel.draw_negatives(self.aliases, 0, KEY, drawn)
        return drawn


def make_aliases(weights: Array, first_row: int = 0) -> Array:
    aliases = np.empty((len(weights), 2), np.int32)
    fill_alias(weights, np.arange(first_row, first_row + len(weights), dtype=np.int32), aliases)
    return aliases


def make_block(
    dim: int = 8, num_pairs: int = 32, num_rows: int = 50, num_negatives: int = 5, num_tables: int = 2
) -> Block:
    random = np.random.default_rng(dim + num_pairs)
    tables = np.zeros((num_tables, num_rows, math.ceil(dim / 8) * 8), np.float32)
    tables[..., :dim] = random.normal(0, dim**-0.25, (num_tables, num_rows, dim))
    pairs = random.integers(num_rows, size=(num_pairs, 2), dtype=np.int32)
    return Block(tables, pairs, make_aliases(random.random(num_rows)), num_negatives, FULL_RATE)


def kernel_change(device: str, block: Block) -> tuple[Array, float, float]:
    tables, pairs, aliases = (torch.tensor(each, device=device) for each in block[:3])
    backend = gpu.GpuBackend(torch.device(device))
    backend.train(tables[0], tables[-1], pairs, Negatives(aliases, 0, block.num_negatives, KEY), block.rates(device))
    loss, num_scored = backend.take_loss()
    assert backend.take_loss() == (0, 0)
    return tables.cpu().numpy() - block.tables, loss, num_scored


class ReferenceBackend(CpuBackend):
    """Step after step by the reference, where the tiles of one step all start from the same rows."""

    def __init__(self) -> None:
        super().__init__(threads=1)
        self.loss = 0.0

    def train(self, sources: Tensor, targets: Tensor, pairs: Tensor, negatives: Negatives, rates: Rates) -> None:
        drawn = np.empty((math.ceil(len(pairs) / TILE), negatives.per_tile), np.int32)
        cpu_kernel.draw_negatives(negatives.aliases.numpy(), negatives.first_row, negatives.key, drawn)
        tables = [sources] if sources.data_ptr() == targets.data_ptr() else [sources, targets]
        for number, tile in enumerate(pairs.split(TILE)):
            if number * TILE % STEP_PAIRS == 0:
                before = torch.stack(tables).double()
            after = before.clone()
            self.loss += float(train_tile(after[0], after[-1], tile, torch.tensor(drawn[number]), rates))
            for table, change in zip(tables, after - before, strict=True):
                table += change


def reference_change(block: Block) -> tuple[Array, float]:
    tables, pairs, aliases = (torch.tensor(each) for each in block[:3])
    tables, backend = tables.double(), ReferenceBackend()
    backend.train(tables[0], tables[-1], pairs, Negatives(aliases, 0, block.num_negatives, KEY), block.rates())
    return tables.numpy() - block.tables, backend.loss


def relative_error(actual: Array, expected: Array) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


@pytest.mark.parametrize(
    "shape",
    [
        {"dim": 8},
        {"dim": 100},
        {"dim": 128},
        {"dim": 264},
        {"num_pairs": 1},
        {"num_pairs": 21},
        {"num_pairs": 27},
        {"num_negatives": 1},
        {"num_negatives": 64, "dim": 40},
        {"num_rows": 3},
        {"num_tables": 1},
        {"num_tables": 1, "num_rows": 3, "dim": 264},
    ],
    ids=lambda shape: ",".join(f"{key}={value}" for key, value in shape.items()),
)
def test_the_kernel_computes_what_the_reference_does(device: Device, shape: dict[str, int]) -> None:
    block = make_block(**shape)
    block = block._replace(factors=np.random.default_rng(0).uniform(0.2, 1, block.tables.shape[:2]).astype(np.float32))
    change, loss, num_scored = device.call(kernel_change, block)
    expected, expected_loss = reference_change(block)
    for table in range(len(change)):
        assert relative_error(change[table], expected[table]) < device.tolerance
    assert not change[expected == 0].any(), "other rows and the padding must stay as they were"
    assert (loss, num_scored) == (pytest.approx(expected_loss, rel=device.tolerance), len(block.pairs))


def test_no_pairs_change_nothing(device: Device) -> None:
    change, loss, num_scored = device.call(kernel_change, make_block(num_pairs=0))
    assert (change.any(), loss, num_scored) == (False, 0, 0)


def test_tables_that_have_blown_up_show_in_the_loss(device: Device) -> None:
    block = make_block(num_pairs=3)
    block.tables[0, block.pairs[0, 0], 0] = np.nan
    assert math.isnan(device.call(kernel_change, block)[1])


@pytest.mark.slow
def test_programs_side_by_side_train_each_pair_once_and_lose_no_update(device: Device) -> None:
    # From zero targets at a tiny rate every sigmoid stays at a half, so the order does not matter.
    block = make_block(num_pairs=500_003 if device.name == "cuda" else 2053, num_rows=500)._replace(rate=1e-9)
    block.tables[1] = 0
    assert gpu.count_programs(len(block.pairs), 3) > 1
    steps, targets = block.rate / 2 * block.tables[0, block.pairs[:, 0]], block.pairs[:, 1]
    expected = np.zeros(block.tables.shape[1:])
    np.add.at(expected, targets, steps)
    for negatives in block.negatives().repeat(TILE, axis=0)[: len(targets)].T:
        np.add.at(expected, negatives, -steps * (negatives != targets)[:, None])
    assert relative_error(device.call(kernel_change, block)[0][1], expected) < device.tolerance


@pytest.mark.parametrize("table", [0, 1], ids=["source", "target"])
def test_a_hub_is_slowed_and_the_other_rows_are_not(device: Device, table: int) -> None:
    block = make_block(num_pairs=STEP_PAIRS, num_rows=1000)._replace(rate=0.05)
    block.pairs[:, table] = 7
    assert 7 not in block.negatives()
    expected = reference_change(block)[0]
    expected[table, 7] *= gpu.MAX_RATE_IN_FLIGHT / STEP_PAIRS / block.rate
    assert relative_error(device.call(kernel_change, block)[0], expected) < device.tolerance


def test_a_row_is_slowed_by_its_share_of_every_role() -> None:
    random = torch.Generator().manual_seed(0)
    shares = torch.tensor([[0.5, 0.25, 0.249, 0.001, 0], [0.5, 0, 0, 0, 0.5]])
    roles = torch.multinomial(shares, 1_000_000, replacement=True, generator=random)
    rates = gpu.row_rates(torch.full((6,), 0.035), list(roles.int()), 1000)
    expected = [gpu.MAX_RATE_IN_FLIGHT / count for count in (1000, 250, 249)]
    assert rates.tolist() == pytest.approx([*expected, 0.035, gpu.MAX_RATE_IN_FLIGHT / 500, 0.035], rel=0.02)


def draw(device: str, aliases: Array, first_row: int, key: int, num_tiles: int) -> Array:
    negatives = Negatives(torch.tensor(aliases, device=device), first_row, 5, key)
    return gpu.draw_negatives(negatives, num_tiles).cpu().numpy()


@pytest.mark.parametrize("key", [0, 1, KEY])
def test_negatives_follow_the_alias_table_and_are_the_cpus(device: Device, key: int) -> None:
    weights = np.array([0.5, 0, 0.02, 0.3, 0.18])
    aliases = make_aliases(weights, first_row=10)
    drawn = device.call(draw, aliases, 10, key, 4001)
    assert np.bincount(drawn.ravel() - 10) / drawn.size == pytest.approx(weights, rel=0.15)
    on_cpu = np.empty_like(drawn)
    cpu_kernel.draw_negatives(aliases, 10, key, on_cpu)
    np.testing.assert_array_equal(drawn, on_cpu)


def train_in_this_process(device: str, job: WalkJob, folder: Path, with_triton: bool) -> Array:
    with patch.dict(os.environ, RANK="0", WORLD_SIZE="1", LOCAL_WORLD_SIZE="1"):
        group = Group(job.settings, torch.device(device), Heartbeat(folder, 0))
    backend: Backend = gpu.GpuBackend(group.device) if with_triton else ReferenceBackend()
    return synthetic.read_vectors(job, Trainer(job, group, backend).run())


@pytest.mark.slow
def test_the_trainer_learns_the_same_with_the_kernel_as_with_the_reference(interpreter: Device, tmp_path: Path) -> None:
    model = {
        "algorithm": "metapath2vec",
        "metapaths": "user-item-user",
        "walks_per_node": 1,
        "walk_length": 6,
    }
    job, _ = synthetic.make_job(tmp_path, {**model, "dim": 12, "learning_rate": FULL_RATE}, {}, num_nodes=32)
    actual, expected = (
        interpreter.call(train_in_this_process, job, tmp_path, with_triton) for with_triton in (True, False)
    )
    idle = job.model_copy(update={"model": job.model.model_copy(update={"learning_rate": 1e-30})})
    start = train_in_this_process("cpu", idle, tmp_path, with_triton=False)
    assert relative_error(actual - start, expected - start) < 1e-3


def test_a_missing_triton_is_explained(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, "graphmill.train.skipgram.gpu_kernel")
    monkeypatch.delattr("graphmill.train.skipgram.gpu_kernel")
    with pytest.raises(InputError, match="needs Triton, and triton is not installed"):
        runpy.run_path(gpu.__file__)


@pytest.mark.gpu
@needs_card
def test_rows_past_two_to_the_31_cells_are_reached() -> None:
    block, first_row = make_block(dim=4096, num_tables=1), 1 << 19
    if torch.cuda.mem_get_info()[0] < 10e9:
        pytest.skip("needs 10 GB free on the card")
    table = torch.zeros((first_row + block.tables.shape[1], 4096), device="cuda")
    table[first_row:] = torch.tensor(block.tables[0])
    pairs, aliases = (torch.tensor(each, device="cuda") for each in (block.pairs, block.aliases))
    aliases[:, 1] += first_row
    negatives = Negatives(aliases, first_row, block.num_negatives, KEY)
    rates = Rates(block.rate, *torch.ones((2, len(table)), device="cuda"))
    gpu.GpuBackend(table.device).train(table, table, pairs + first_row, negatives, rates)
    change = table[first_row:].cpu().numpy() - block.tables
    del table
    torch.cuda.empty_cache()  # later tests plan by the card's free memory
    assert relative_error(change, reference_change(block)[0]) < 5e-3
