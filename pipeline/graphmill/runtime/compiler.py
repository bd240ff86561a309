"""Compiling functions with Numba."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with Numba: free of the GIL, and cached on disk if a folder for that can be written."""
    return _compile(function)


def leaf(function: Function) -> Function:
    """A kernel that makes and returns no array. It counts no references, which can cost 40 times a walk's step."""
    return _compile(function, _nrt=False)


def vectorized(function: Function) -> Function:
    """A leaf that may add its floats in any order, as vector instructions do."""
    return _compile(function, _nrt=False, fastmath={"reassoc"})


def _compile(function: Function, **options: object) -> Function:
    jit = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        compiled = jit(cache=True)
        # For a package in a zip file, Numba would first try the folder in the middle of a task.
        os.makedirs(compiled.stats.cache_path, exist_ok=True)
    except (RuntimeError, OSError):
        compiled = jit()
    return cast(Function, compiled)
