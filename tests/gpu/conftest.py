from contextlib import contextmanager, nullcontext

import pytest
import torch

from graphmill.config.train import Train
from graphmill.runtime.gpu import choice, device, linalg
from simulated_card.host import simulated_cards

ON_CARD = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")]


class Uses:
    """Counts the arrays that go to the GPU."""

    count = 0

    @contextmanager
    def allowed(self, expect_use=True):
        before = self.count
        with choice.allowing_gpu(Train()) as chosen:
            yield
        assert (self.count > before) == chosen.was_used == expect_use


@pytest.fixture(params=["simulated", pytest.param("card", marks=ON_CARD)])
def gpu(request, monkeypatch):
    """All work is large enough, and is cut into several blocks."""
    uses, put = Uses(), device.Gpu.put

    def counted(self, array):
        uses.count += 1
        return put(self, array)

    monkeypatch.setattr(device.Gpu, "put", counted)
    monkeypatch.setattr(choice, "MIN_VALUES", 1)
    monkeypatch.setattr(device, "BLOCK_SCORES", 2000)
    monkeypatch.setattr(linalg, "_CHUNK_VALUES", 5000)
    with simulated_cards() if request.param == "simulated" else nullcontext():
        yield uses
