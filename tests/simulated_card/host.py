"""A host with two simulated cards. It shows that tensors are in the right places, and nothing of speed or streams."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from graphmill.runtime.gpu import choice
from simulated_card.libraries import stand_in_for_nccl, stand_in_for_triton
from simulated_card.tensors import DeviceRules, Generator

FREE_BYTES = 10**10


def _stand_in_for_the_driver(patch):
    current = [0]
    answers = {
        "is_available": True,
        "device_count": 2,
        "mem_get_info": (FREE_BYTES, FREE_BYTES),
        "memory_reserved": 0,
        "memory_allocated": 0,
        "synchronize": None,
        "empty_cache": None,
        "manual_seed_all": None,
        "check_error": None,
        "cudart": SimpleNamespace(cudaHostRegister=lambda *_: 0, cudaHostUnregister=lambda _: 0),
        "Event": SimpleNamespace(record=lambda: None, query=lambda: True),
    }
    for name, answer in answers.items():
        patch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    patch.setattr(torch.cuda, "_lazy_init", lambda: None)
    patch.setattr(torch.cuda, "set_device", lambda device: current.append(device.index))
    patch.setattr(torch.cuda, "current_device", lambda: current[-1])
    patch.setattr(
        torch.cuda, "get_device_properties", lambda device: SimpleNamespace(multi_processor_count=1, uuid=device.index)
    )
    patch.setattr(choice, "shared_cards", lambda: [0, 1])


@contextmanager
def simulated_cards():
    run = threading.Thread.run

    def run_by_the_rules(thread):
        with DeviceRules():  # which hold for one thread
            run(thread)

    with pytest.MonkeyPatch.context() as patch:
        stand_in_for_triton(patch)
        stand_in_for_nccl(patch)
        _stand_in_for_the_driver(patch)
        patch.setattr(torch, "Generator", Generator)
        patch.setattr(threading.Thread, "run", run_by_the_rules)
        with DeviceRules():
            yield
