from contextlib import contextmanager

import pytest
import torch

from graphmill.config.train import Train
from graphmill.runtime.gpu import choice, device, linalg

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


@pytest.fixture(params=["stand-in", pytest.param("card", marks=ON_CARD)])
def gpu(request, monkeypatch):
    """All work is large enough, and is cut into several blocks. The stand-in runs the same code on CPU tensors."""
    uses, put = Uses(), device.Gpu.put

    def counted(self, array):
        uses.count += 1
        return put(self, array)

    monkeypatch.setattr(device.Gpu, "put", counted)
    monkeypatch.setattr(choice, "MIN_VALUES", 1)
    monkeypatch.setattr(device, "BLOCK_SCORES", 2000)
    monkeypatch.setattr(linalg, "_CHUNK_VALUES", 5000)
    if request.param == "stand-in":
        monkeypatch.setattr(choice, "open_gpu", lambda _: device.Gpu(torch.device("cpu")))
        monkeypatch.setattr(device.Gpu, "has_room", lambda *_: True)
        monkeypatch.setattr(torch.Tensor, "__array__", None)  # numpy cannot read a card's tensors either
    return uses
