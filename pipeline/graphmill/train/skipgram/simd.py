"""Float vectors for Numba intrinsics, with Python's operators.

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

_FLOAT, _INT, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
# Lets a product and a sum fuse. NaN and infinity keep their meaning, so that divergence shows.
_FUSE = ("contract",)


@dataclass(frozen=True)
class Vector:
    builder: Any
    value: Any

    @property
    def lanes(self) -> int:
        return int(self.value.type.count)

    def _lift(self, other: "Vector | float") -> Any:
        return other.value if isinstance(other, Vector) else ir.Constant(self.value.type, [float(other)] * self.lanes)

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
        order = ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes))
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

    def row(self, number: Any, width: int) -> "Memory":
        return self.at(self.builder.mul(self.builder.zext(number, _INDEX), _INDEX(width)))

    def load(self, lanes: int) -> Vector:
        return Vector(self.builder, self.builder.load(self._as_vector(lanes), align=4))

    def store(self, vector: Vector) -> None:
        self.builder.store(vector.value, self._as_vector(vector.lanes), align=4)

    def broadcast(self, lanes: int) -> Vector:
        return Vector(self.builder, splat(self.builder, self.scalar(), lanes))

    def prefetch(self, to_write: bool = True) -> None:
        """A line that is fetched to be written need not be taken from another core again."""
        address = self.builder.bitcast(self.pointer, cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(self.builder.module, signature, "llvm.prefetch.p0")
        self.builder.call(function, [address, _INT(int(to_write)), _INT(3), _INT(1)])  # keep close, data

    def _as_vector(self, lanes: int) -> Any:
        return self.builder.bitcast(self.pointer, ir.VectorType(_FLOAT, lanes).as_pointer())


class Sum:
    """A vector that a loop adds to. LLVM turns its stack slot into a register."""

    def __init__(self, start: Vector) -> None:
        self._builder, self._slot = start.builder, cgutils.alloca_once_value(start.builder, start.value)

    def add(self, term: Vector) -> None:
        self._builder.store((term + self.total).value, self._slot)

    @property
    def total(self) -> Vector:
        return Vector(self._builder, self._builder.load(self._slot))


def register_lanes(context: Any) -> int:
    """The floats in a register of the CPU that Numba compiles for. It keeps a cache for each kind of CPU."""
    _, _, features = context.codegen().magic_tuple()
    return 16 if "+avx512f" in features.split(",") else 8


def zeros(builder: Any, lanes: int) -> Vector:
    return Vector(builder, ir.Constant(ir.VectorType(_FLOAT, lanes), None))


def pack(builder: Any, scalars: Sequence[Any]) -> Any:
    value = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), None)
    for lane, scalar in enumerate(scalars):
        value = builder.insert_element(value, scalar, _INT(lane))
    return value


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    return pack(builder, [scalar] * lanes)


def totals(vectors: Sequence[Vector]) -> Vector:
    """Return the vector whose lane i is the sum of the lanes of `vectors[i]`. There are eight of those."""

    def fold(first: Sequence[int], second: Sequence[int]) -> list[Vector]:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        return [left.mixed(right, first) + left.mixed(right, second) for left, right in pairs]

    lanes = vectors[0].lanes
    # These shuffles stay within groups of four lanes, and the next moves whole groups. Both kinds are cheap.
    evens = [group + lane for group in range(0, lanes, 4) for lane in (0, 2, lanes, lanes + 2)]
    for _ in range(2):
        vectors = fold(evens, [lane + 1 for lane in evens])
    while vectors[0].lanes > 8 or len(vectors) > 1:
        groups = [lane for lane in range(len(vectors) * lanes) if lane % 8 < 4]
        vectors = [*vectors, *vectors][:2]
        vectors = fold(groups, [lane + 4 for lane in groups])
    return vectors[0]


@contextmanager
def loop(builder: Any, indices: range) -> Iterator[Any]:
    """Emit a loop that runs at run time, and yield its index."""
    with cgutils.for_range_slice(builder, *map(_INDEX, (indices.start, indices.stop, indices.step))) as (index, _):
        yield index
