"""Stand-ins for NCCL and the Triton kernels, which refuse a tensor in the wrong place and then work on the CPU."""

from types import SimpleNamespace

import torch
import torch.distributed as dist

from graphmill.train.skipgram import cpu_kernel
from simulated_card.tensors import HOST, device_of


def _require_on(device, tensors):
    for tensor in tensors:
        if device_of(tensor) != device or not tensor.is_contiguous():
            raise TypeError(f"expected a contiguous tensor on {device}, and got one on {device_of(tensor)}")


def _own_card():
    return torch.device("cuda", torch.cuda.current_device())


def stand_in_for_nccl(patch):
    """Its groups are gloo's. They take only tensors on this rank's card, and the others take only the host's."""
    nccl_groups, new_group = [], dist.new_group

    def make_group(backend, timeout, pg_options=None):
        group = new_group(backend="gloo", timeout=timeout)
        if backend == "nccl":
            nccl_groups.append(group)
        return group

    def checked(function):
        def call(*arguments, **options):
            given = [*arguments, *options.values()]
            is_nccl = any(each is group for each in given for group in nccl_groups)
            _require_on(_own_card() if is_nccl else HOST, filter(torch.is_tensor, given))
            return function(*arguments, **options)

        return call

    patch.setattr(dist, "new_group", make_group)
    patch.setattr(dist, "ProcessGroupNCCL", SimpleNamespace(Options=dict), raising=False)
    for name in ("all_reduce", "all_to_all_single", "P2POp"):
        patch.setattr(dist, name, checked(getattr(dist, name)))


class _Kernel:
    def __init__(self, work):
        self._work = work

    def __getitem__(self, grid):
        return self._launch

    def _launch(self, *arguments, **constants):
        _require_on(_own_card(), filter(torch.is_tensor, arguments))
        with torch._C.DisableTorchFunction():
            self._work(*(each.numpy() if torch.is_tensor(each) else each for each in arguments))


def _draw_negatives(aliases, num_aliases, first_row, key, out, num_draws):
    cpu_kernel.draw_negatives(aliases, first_row, key, out)


def _train_pairs(sources, targets, source_rates, target_rates, pairs, negatives, loss, num_pairs):
    total, num_scored = cpu_kernel.train_pairs((sources, targets), (source_rates, target_rates), pairs, negatives, 1.0)
    loss += total * num_pairs / max(num_scored, 1)


def stand_in_for_triton(patch):
    """Triton's interpreter, in which the real kernels are tested, is far too slow for a whole training."""
    patch.setattr("graphmill.train.skipgram.gpu_kernel.draw_negatives", _Kernel(_draw_negatives))
    patch.setattr("graphmill.train.skipgram.gpu_kernel.train_pairs", _Kernel(_train_pairs))
