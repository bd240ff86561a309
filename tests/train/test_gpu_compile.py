"""The kernels compile for the A100 and H100, to the instructions that their speed rests on."""

import re
import subprocess
from pathlib import Path
from typing import Any

import pytest

pytest.importorskip("triton")

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

from graphmill.cli.selftest.host import _OLDEST_FOR_TRITON
from graphmill.train.skipgram import gpu, gpu_kernel
from graphmill.train.skipgram.backend import Negatives, Rates

pytestmark = pytest.mark.slow

REGISTERS_PER_MULTIPROCESSOR = 65_536
A100_SHARED_BYTES = 163 << 10


class Launches:
    """Takes a kernel's place, and keeps how Triton would specialise each launch for an architecture."""

    def __init__(self, kernel: Any, architecture: int) -> None:
        self.kernel, self.target = kernel, GPUTarget("cuda", architecture, 32)
        self.variants: list[tuple[list[tuple[str, Any]], dict[str, Any]]] = []

    def __getitem__(self, grid: tuple[int]) -> Any:
        return self._record

    def _record(self, *arguments: Any, **keywords: Any) -> None:
        bind = create_function_from_signature(self.kernel.signature, self.kernel.params, make_backend(self.target))
        _, specialization, options = bind(*arguments, **keywords)
        if (specialization, options) not in self.variants:
            self.variants.append((specialization, options))

    def compile(self) -> Any:
        [(specialization, options)] = self.variants
        signature, constants, attributes = {}, {}, {}
        for place, (name, (kind, detail)) in enumerate(zip(self.kernel.arg_names, specialization, strict=True)):
            signature[name] = kind
            if kind == "constexpr":
                constants[name] = detail
            elif detail:
                attributes[place,] = make_backend(self.target).parse_attr(detail)
        return triton.compile(ASTSource(self.kernel, signature, constants, attributes), self.target, options)


def compile_kernels(architecture: int, width: int, num_negatives: int) -> list[Any]:
    """Compile what the backend launches. Counts, keys and slices of every kind must share one variant."""
    launches = {name: Launches(getattr(gpu_kernel, name), architecture) for name in ("draw_negatives", "train_pairs")}
    table, numbers = torch.zeros((1, width)), torch.zeros((100, 2), dtype=torch.int32)
    with pytest.MonkeyPatch.context() as patch:
        for name, each in launches.items():
            patch.setattr(gpu_kernel, name, each)
        patch.setattr(gpu, "row_rates", lambda *_: torch.zeros(1))  # the negatives are never drawn
        for start, count, key in [(0, 1, 0), (1, 16, 1), (2, 37, 1 << 61)]:
            some = numbers[start : start + count]
            gpu.GpuBackend(table.device).train(
                table, table, some, Negatives(some, start, num_negatives, key), Rates(0.1, *torch.ones(2, 1))
            )
    assert [len(each.variants) for each in launches.values()] == [1, 1]
    return [each.compile() for each in launches.values()]


def resources(kernel: Any, folder: Path) -> dict[str, int]:
    (folder / "kernel.cubin").write_bytes(kernel.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", folder / "kernel.cubin"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {name: int(value) for name, value in re.findall(r"(\w+):(\d+)", report)}


def test_the_kernels_compile_for_the_oldest_card_that_selftest_accepts() -> None:
    major, minor = _OLDEST_FOR_TRITON
    assert all(f".target sm_{major}{minor}" in each.asm["ptx"] for each in compile_kernels(10 * major + minor, 128, 5))


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize(("width", "num_negatives"), [(128, 5), (104, 1), (4096, 64)])
def test_the_kernels_compile(architecture: int, width: int, num_negatives: int, tmp_path: Path) -> None:
    draw, train = compile_kernels(architecture, width, num_negatives)
    assert f".target sm_{architecture}" in draw.asm["ptx"]

    ptx = train.asm["ptx"]
    atomics = set(re.findall(r"\b(?:atom|red)\.global\S+", ptx))
    assert all(".relaxed." in each for each in atomics)
    assert any(each.endswith(".v4.f32" if architecture == 90 else ".f32") for each in atomics)
    assert "ld.global.cg.v4" in ptx
    assert re.search(r"mma\S+tf32", ptx)
    row_offsets = re.findall(r"tt\.addptr .*x1x!tt\.ptr<f32>>, tensor<\d+x1x(\w+)>", train.asm["ttir"])
    assert set(row_offsets) == {"i64"}

    used, programs = resources(train, tmp_path), gpu_kernel.PROGRAMS_PER_MULTIPROCESSOR
    assert used["STACK"] <= 32, "more than a few registers have spilled"
    assert programs * train.metadata.num_warps * 32 * used["REG"] <= REGISTERS_PER_MULTIPROCESSOR
    assert programs * train.metadata.shared <= A100_SHARED_BYTES
