"""Eight-lane float vectors for Numba intrinsics, with Python's operators.

Numba will not vectorise a loop that writes to rows which might overlap, and cannot be told to keep sums in
registers. Code written with these classes runs once, at compile time, and emits exactly the instructions that
it names: a Python loop unrolls, and a `Vector` is a register. LLVM maps them to whatever the CPU has.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

LANES = 8

_FLOAT, _INT, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)
# Lets a product and a sum fuse. NaN and infinity keep their meaning, so that divergence shows.
_FUSE = ("contract",)


@dataclass(frozen=True)
class Vector:
    builder: Any
    value: Any

    def _lift(self, other: "Vector | float") -> Any:
        return other.value if isinstance(other, Vector) else ir.Constant(_VECTOR, [float(other)] * LANES)

    def __add__(self, other: "Vector | float") -> "Vector":
        return Vector(self.builder, self.builder.fadd(self.value, self._lift(other), flags=_FUSE))

    def __mul__(self, other: "Vector | float") -> "Vector":
        return Vector(self.builder, self.builder.fmul(self.value, self._lift(other), flags=_FUSE))

    def __truediv__(self, other: "Vector") -> "Vector":
        return Vector(self.builder, self.builder.fdiv(self.value, other.value))

    def clamp(self, limit: float) -> "Vector":
        value = self.value
        for comparison, bound in ((">", self._lift(limit)), ("<", self._lift(-limit))):
            value = self.builder.select(self.builder.fcmp_ordered(comparison, value, bound), bound, value)
        return Vector(self.builder, value)

    def where(self, mask: Any) -> "Vector":
        """Zero the lanes in which `mask` is false."""
        return Vector(self.builder, self.builder.select(mask, self.value, self._lift(0)))

    def mixed(self, other: "Vector", lanes: Sequence[int]) -> "Vector":
        order = ir.Constant(ir.VectorType(_INT, LANES), list(lanes))
        return Vector(self.builder, self.builder.shuffle_vector(self.value, other.value, order))


@dataclass(frozen=True)
class Memory:
    """A pointer to 32-bit numbers. An index is a Python integer or a 64-bit value."""

    builder: Any
    pointer: Any

    def at(self, index: Any) -> "Memory":
        index = _INDEX(index) if isinstance(index, int) else index
        return Memory(self.builder, self.builder.gep(self.pointer, [index], inbounds=True))

    def scalar(self) -> Any:
        return self.builder.load(self.pointer)

    def row(self, number: Any, width: Any) -> "Memory":
        return self.at(self.builder.mul(self.builder.zext(number, _INDEX), width))

    def load(self) -> Vector:
        return Vector(self.builder, self.builder.load(self._as_vector(), align=4))

    def store(self, vector: Vector) -> None:
        self.builder.store(vector.value, self._as_vector(), align=4)

    def broadcast(self) -> Vector:
        return Vector(self.builder, splat(self.builder, self.scalar()))

    def prefetch(self) -> None:
        address = self.builder.bitcast(self.pointer, cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(self.builder.module, signature, "llvm.prefetch.p0")
        self.builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # read, keep close, data

    def _as_vector(self) -> Any:
        return self.builder.bitcast(self.pointer, _VECTOR.as_pointer())


def register(builder: Any, start: Vector | None = None) -> Memory:
    """A vector that a loop updates. LLVM turns the stack slot into a register."""
    slot = Memory(builder, cgutils.alloca_once(builder, _VECTOR))
    slot.store(start or Vector(builder, ir.Constant(_VECTOR, None)))
    return slot


def pack(builder: Any, scalars: Sequence[Any]) -> Any:
    value = ir.Constant(ir.VectorType(scalars[0].type, LANES), None)
    for lane, scalar in enumerate(scalars):
        value = builder.insert_element(value, scalar, _INT(lane))
    return value


def splat(builder: Any, scalar: Any) -> Any:
    return pack(builder, [scalar] * LANES)


def totals(vectors: Sequence[Vector]) -> Vector:
    """Return the vector whose lane i is the sum of the lanes of `vectors[i]`."""
    neighbors = ([0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15])
    halves = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
    for first, second in (neighbors, neighbors, halves):
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [left.mixed(right, first) + left.mixed(right, second) for left, right in pairs]
    return vectors[0]


@contextmanager
def loop(builder: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """Emit a loop that runs at run time, and yield its index."""
    with cgutils.for_range_slice(builder, _INDEX(0), stop, _INDEX(step)) as (index, _):
        yield index
