"""Which devices a host trains on, and how much of their memory is free."""

import re
from typing import Any

import torch

from graphmill.config.train import Train
from graphmill.errors import InputError
from graphmill.runtime.arrays import Array

# What CUDA's allocator and NCCL's buffers need beside the tables.
_USABLE_SHARE = 0.9


def choose_devices(settings: Train) -> list[torch.device]:
    """Return the device of each of this host's ranks."""
    if settings.device == "cpu" or settings.deterministic:
        return [torch.device("cpu")] * (settings.processes or 1)
    present = torch.cuda.device_count()
    if not present:
        if settings.device == "auto" and not settings.gpus:
            return [torch.device("cpu")] * (settings.processes or 1)
        why = "no GPU is visible (see nvidia-smi)" if torch.version.cuda else f"torch {torch.__version__} has no CUDA"
        key = "train.gpus picks cards" if settings.gpus else "train.device is cuda"
        raise InputError(f"{key}, but {why}.\nRun on a GPU host, or set train: {{device: cpu}}.")
    # With `auto`, a process count that was meant for CPUs does not stop a host that has fewer cards.
    wanted = settings.processes or present
    cards = settings.gpus or list(range(min(wanted, present) if settings.device == "auto" else wanted))
    if max(cards) >= present:
        key = f"train.gpus is {cards}" if settings.gpus else f"train.processes is {wanted}, one for each card"
        raise InputError(f"{key}, but this host has only the cards 0 to {present - 1}. Ask for cards that it has.")
    return [torch.device("cuda", card) for card in cards]


def describe_torch() -> dict[str, Any]:
    cards = [
        torch.cuda.get_device_properties(card) for card in range(torch.cuda.device_count() * torch.cuda.is_available())
    ]
    oldest = min((int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list()), default=0)
    return {
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        "cards": [card.name for card in cards],
        "capabilities": [(card.major, card.minor) for card in cards],
        "unsupported": [card.name for card in cards if 10 * card.major + card.minor < oldest],
    }


def device_memory(settings: Train, device: torch.device) -> int | None:
    """The bytes that one rank may fill on its device. None means that it trains where its tables are."""
    limits = [int(settings.memory_gb * 1e9)] if settings.memory_gb else []
    if device.type == "cuda":
        limits.append(int(torch.cuda.mem_get_info(device)[0] * _USABLE_SHARE))
    return min(limits, default=None)


class HostRows:
    """A tensor on any device, which comes to the host only a slice at a time, and only if it is read."""

    def __init__(self, rows: torch.Tensor | Array) -> None:
        self._tensor = torch.as_tensor(rows).detach()  # which copies no array

    def __len__(self) -> int:
        return len(self._tensor)

    def __getitem__(self, span: slice) -> Array:
        return self._tensor[span].cpu().numpy()
