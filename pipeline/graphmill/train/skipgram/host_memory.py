"""Host memory that a kernel trains on, or that a card copies to and from."""

import math
import mmap
import weakref

import numpy as np
import torch
from torch import Tensor


def host_zeros(shape: tuple[int, ...], dtype: type[np.generic], device: torch.device) -> Tensor:
    """Zeros on pages of their own. They are pinned if `device` is a card, which then copies several times as fast.

    numpy asks the kernel for huge pages, and torch does not. torch would also round a pinned size up to a power of two.
    """
    num_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(num_bytes + 2 * mmap.PAGESIZE, np.uint8)
    start = -memory.ctypes.data % mmap.PAGESIZE
    if device.type == "cuda" and num_bytes:
        runtime, address = torch.cuda.cudart(), memory.ctypes.data + start
        torch.cuda.check_error(runtime.cudaHostRegister(address, num_bytes, 0))
        weakref.finalize(memory, runtime.cudaHostUnregister, address)
    return torch.from_numpy(memory[start : start + num_bytes].view(dtype).reshape(shape))
