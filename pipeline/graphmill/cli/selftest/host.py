"""Whether a host's driver, CUDA, torch and Triton fit each other, and what to do about the usual GPU errors."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from importlib import metadata
from typing import NamedTuple

_OLDEST_FOR_TRITON = (7, 0)  # the walk models' kernel does not compile for older cards
_NEWER_CARD = (
    "Triton needs compute capability 7.0 for the walk models, and its makers support 8.0 and up. "
    "Pick a newer card with train.gpus, or set train.device: cpu."
)
_FIXES = {
    "no kernel image|not compatible with the current PyTorch": "Install a build of torch that supports this card.",
    "driver.*(too old|insufficient)|unsupported (PTX|toolchain)": "Upgrade the driver, or use torch for an older CUDA.",
    "PTXAS error": _NEWER_CARD,
    r"C compiler|Python\.h|gcc": "Install gcc and Python's headers, which Triton needs for its launcher.",
    "out of.*memory": "Free the card, or hide it with CUDA_VISIBLE_DEVICES. nvidia-smi shows who uses it.",
    "shared memory|/dev/shm": "Give the container more shared memory, as with --shm-size=2g.",
    "NCCL|another rank": "Run again with NCCL_DEBUG=INFO. NCCL_P2P_DISABLE=1 gets round a faulty link between cards.",
    "ECC|launch failure|illegal": "Look for the card's Xid errors in dmesg. If it has none, report this.",
}


class Host(NamedTuple):
    torch: str
    cuda: str | None  # what torch was built for
    driver: str | None
    triton: str | None
    triton_for_torch: str | None
    compiler: str | None
    cards: list[str]  # those that torch can use
    capabilities: list[tuple[int, int]]  # of each of those
    unsupported: list[str]  # those that are older than any it was built for


def inspect_host() -> Host:
    from graphmill.train.devices import describe_torch

    wanted = (re.match(r"triton ?\(?==([\w.]+)", each) for each in metadata.requires("torch") or ())
    return Host(
        driver=_driver(),
        triton=next((each.version for each in metadata.distributions(name="triton")), None),
        triton_for_torch=next((each[1] for each in wanted if each), None),
        compiler=os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"),
        **describe_torch(),
    )


def _driver() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True, timeout=60).stdout.strip().partition("\n")[0] or None


def problems_of(host: Host) -> Iterator[str]:
    if host.driver and not host.cards and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        if not host.cuda:
            yield f"The host has an NVIDIA driver, but torch {host.torch} has no CUDA. Install torch's CUDA build."
        else:
            yield (
                f"torch is built for CUDA {host.cuda}, and finds no card through the driver ({host.driver}). "
                "Upgrade the driver, or install torch for the CUDA version that nvidia-smi shows."
            )
    for card in host.unsupported:
        yield f"torch {host.torch} has no kernels for the {card}. Install a build for an older CUDA."
    for card, (major, minor) in zip(host.cards, host.capabilities, strict=True):
        if (major, minor) < _OLDEST_FOR_TRITON:
            yield f"The {card} has compute capability {major}.{minor}. {_NEWER_CARD}"
    if host.cards and (not host.triton or host.triton_for_torch not in (None, host.triton.partition("+")[0])):
        pin = f"=={host.triton_for_torch}" if host.triton_for_torch else ""
        yield f"Triton is {host.triton or 'missing'}, and torch {host.torch} needs: pip install triton{pin}"
    if host.cards and not host.compiler:
        yield "Triton needs a C compiler for its launcher, and there is none. Install gcc, or set CC."


def fix_for(error: str) -> str:
    fixes = (fix for pattern, fix in _FIXES.items() if re.search(pattern, error, re.IGNORECASE))
    return next(fixes, "The ranks' log has the whole error.")
