"""Ordinary CPU tensors that obey CUDA's rules on devices.

A tensor is on a card if its storage has that card's mark, so its views are too. Every call from Python is checked, and
its results get the mark of its inputs. torch's own backward pass is not checked.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

HOST = torch.device("cpu")
_Generator = torch.Generator

_MOVES = {Tensor.to, Tensor.cpu}
_READS_BY_NUMPY = {Tensor.numpy, Tensor.__array__}
_FREE_TO_MIX = {Tensor.copy_, torch.device, torch._C._nn._parse_to, torch._has_compatible_shallow_copy_type}


class Generator(_Generator):
    def __new__(cls, device=HOST):
        generator = super().__new__(cls)
        generator.card = _with_index(device)
        return generator

    def __init__(self, device=HOST):
        super().__init__()


def device_of(tensor):
    return getattr(tensor.untyped_storage(), "card", HOST)


def _with_index(device):
    device = torch.device(device)
    return (
        torch.device("cuda", torch.cuda.current_device()) if device.type == "cuda" and device.index is None else device
    )


def _tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    return [found for each in value for found in _tensors_in(each)] if isinstance(value, list | tuple) else []


def _put(result, device):
    for tensor in _tensors_in(result) if device != HOST else ():
        tensor.untyped_storage().card = device
    return result


def _common_device(function, tensors):
    """A single number on the host may meet any tensor."""
    devices = {device_of(each) for each in tensors if each.dim() or device_of(each) != HOST}
    if len(devices) > 1:
        raise RuntimeError(f"{function.__name__}: expected all tensors to be on the same device, and found {devices}")
    return next(iter(devices), HOST)


def _move(tensor, *arguments, copy=False, **options):
    device, dtype, *_ = torch._C._nn._parse_to(*arguments, **options)
    source = device_of(tensor)
    target = _with_index(device or source)
    return _put(tensor.to(dtype=dtype, copy=copy or target != source), target)


def _check_indexing(function, tensor, index, value=None):
    """Indices may come from the host. So may values, unless they are scattered."""
    device, indices = device_of(tensor), _tensors_in(index)
    if not {device_of(each) for each in indices} <= {device, HOST}:
        raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor")
    if indices and isinstance(value, Tensor):
        _common_device(function, [tensor, value])
    return device


class DeviceRules(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        if function in _FREE_TO_MIX or function == Tensor.data.__set__:
            return function(*arguments, **options)
        if function == Tensor.device.__get__:
            return device_of(arguments[0])
        if function == Tensor.is_cuda.__get__:
            return device_of(arguments[0]) != HOST
        if function in _READS_BY_NUMPY and device_of(arguments[0]) != HOST:
            raise TypeError("can't convert a cuda tensor to numpy. Use Tensor.cpu() first.")
        if function in _MOVES:
            return _move(*arguments, *[HOST] * (function is Tensor.cpu), **options)
        if function in (Tensor.__getitem__, Tensor.__setitem__):
            device = _check_indexing(function, *arguments)
        elif options.get("device") is not None:
            device, options["device"] = _with_index(options["device"]), HOST
        else:
            device = _common_device(function, _tensors_in([*arguments, *options.values()]))
        if (generator := options.get("generator")) and getattr(generator, "card", HOST) != device:
            raise RuntimeError(f"{function.__name__}: expected a generator on {device}")
        return _put(function(*arguments, **options), device)
