"""A vector of eight doubles for Numba code, and a matrix product built on it.

LLVM maps the vectors to whatever the processor has. A reservoir's products are too small and too thin for BLAS to
reach its speed, and these give the same bits whatever the number of threads. Nothing here checks bounds: a row that
is read or written by vectors must be contiguous and a whole number of vectors long, as `padded` makes it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from neuroevo.arrays import Array
from neuroevo.numerics.compiling import cached

intrinsic: Any = numba.extending.intrinsic  # Its functions are called with values, not as they are declared.

LANES = 8
# A tile of the product lives in registers: TILE_ROWS rows of TILE_VECTORS vectors, or one row of ROW_VECTORS.
# A single row waits on the cache, which is fastest when the tile spans the matrix and so reads it in order.
TILE_ROWS = 6
TILE_VECTORS, ROW_VECTORS = (4, 26) if binding.get_host_cpu_features().get("avx512f") else (1, 4)

_njit: Any = numba.njit
kernel = cached(nogil=True, error_model="numpy", fastmath={"contract"})
"""Compiles a function that Python calls."""
brief = cached()
"""As `kernel`, for a function that ends sooner than the interpreter's lock could be handed over."""
inner = _njit(error_model="numpy", fastmath={"contract"}, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""Compiles a function that only kernels call. It cannot allocate, and in return counts no references to views."""

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(64)


class _Vector(types.Type):
    pass


_vector = _Vector("Vector")
register_model(_Vector)(lambda manager, type_: models.PrimitiveModel(manager, type_, _DOUBLES))


def padded(rows: int, columns: int) -> Array:
    """Zeros of shape (rows, columns rounded up to whole vectors), with each row on a cache line."""
    return zeros(rows, -(-columns // LANES) * LANES)


def unfilled(rows: int, width: int) -> Array:
    """As `zeros`, for a buffer that is written before it is read. NumPy asks for huge pages where Numba does not."""
    memory = np.empty(rows * width + LANES)
    skip = -memory.__array_interface__["data"][0] // 8 % LANES
    return memory[skip : skip + rows * width].reshape(rows, width)


@brief
def zeros(rows: int, width: int) -> Array:
    memory = np.zeros(rows * width + LANES)
    skip = -np.int64(memory.ctypes.data) // 8 % LANES
    return memory[skip : skip + rows * width].reshape(rows, width)


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _DOUBLES:
        return value
    first = builder.insert_element(_DOUBLES(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))


def _element(context: Any, builder: Any, type_: Any, array: Any, *indices: Any) -> Any:
    view = context.make_array(type_)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, type_, view, indices)


def _as_vector(builder: Any, pointer: Any, offset: int = 0) -> Any:
    return builder.bitcast(builder.gep(pointer, [_INDEX(offset * LANES)]), _DOUBLES.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + LANES]"""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_as_vector(builder, _element(context, builder, array, *args)), align=8)

    return _vector(array, types.intp, types.intp), build


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """array[row, column : column + LANES] = value"""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _as_vector(builder, _element(context, builder, array, *args[:3])), align=8)

    return types.void(array, types.intp, types.intp, _vector), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return _vector(types.float64), lambda context, builder, signature, args: _spread(builder, args[0])


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in pairs."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [builder.extract_element(args[0], _INDEX(lane)) for lane in range(LANES)]
        while len(terms) > 1:
            terms = [builder.fadd(a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
        return terms[0]

    return types.float64(_vector), build


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64"), args)

    return _vector(_vector), build


def _lanewise(instruction: Callable[..., Any]) -> Any:
    """A function of two vectors, either of which may be a float."""

    def typer(_: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return instruction(builder, *(_spread(builder, value) for value in args))

        return _vector(*(t if t == _vector else types.float64 for t in (a, b))), build

    return intrinsic(typer)


def _define(operations: tuple[Any, ...], name: str) -> None:
    function = _lanewise(lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",)))

    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: function(a, b)) if _vector in (a, b) else None

    for operation in operations:
        overload(operation, strict=False)(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
# Where `a` is NaN these give `b`, so a clipped value is always a number.
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
less = _lanewise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), _DOUBLES))


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `condition` is not zero, and `b` in the others."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_unordered("!=", args[0], _DOUBLES(None)), *args[1:])

    return _vector(_vector, _vector, _vector), build


@intrinsic
def _tile(_: Any, a: Any, b: Any, c: Any, scale: Any, add: Any, i: Any, j: Any, rows: Any, vectors: Any) -> Any:
    """One tile of `multiply`, at c[i, j]. Each size of tile gets a loop of its own, with its sums in registers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        left, right, out, scale, add, i, j, rows, vectors = args
        depth = builder.extract_value(context.make_array(a)(context, builder, left).shape, 1)
        end = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(rows, _INDEX(ROW_VECTORS)), vectors), end)
        for height in range(1, TILE_ROWS + 1):
            for width in range(1, (ROW_VECTORS if height == 1 else TILE_VECTORS) + 1):
                case = builder.append_basic_block()
                switch.add_case(_INDEX(height * ROW_VECTORS + width), case)
                builder.position_at_end(case)
                lines = [builder.add(i, _INDEX(r)) for r in range(height)]
                sums = [[cgutils.alloca_once(builder, _DOUBLES, zfill=True) for _ in range(width)] for _ in lines]
                with cgutils.for_range(builder, depth) as loop:
                    start = _element(context, builder, b, right, loop.index, j)
                    terms = [builder.load(_as_vector(builder, start, v), align=8) for v in range(width)]
                    for line, slots in zip(lines, sums, strict=True):
                        factor = _spread(builder, builder.load(_element(context, builder, a, left, line, loop.index)))
                        for slot, term in zip(slots, terms, strict=True):
                            builder.store(_fused(builder, factor, term, builder.load(slot)), slot)
                for line, slots in zip(lines, sums, strict=True):
                    start = _element(context, builder, c, out, line, j)
                    for v, slot in enumerate(slots):
                        target = _as_vector(builder, start, v)
                        old = builder.select(add, builder.load(target, align=8), _DOUBLES(None))
                        new = _fused(builder, _spread(builder, scale), builder.load(slot), old)
                        builder.store(new, target, align=8)
                builder.branch(end)
        builder.position_at_end(end)

    return types.void(a, b, c, types.float64, types.boolean, *[types.intp] * 4), build


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=("contract",)), c, flags=("contract",))


@_njit("void(f8[:, :], f8[:, :], f8[:, :], f8, b1)", cache=True, nogil=True, error_model="numpy", _nrt=False)
def multiply(a: Array, b: Array, c: Array, scale: float, add: bool) -> None:
    """c = scale * a @ b, plus the old c if `add`. Only `a` may be a transposed view."""
    rows, left = c.shape[0], c.shape[1] // LANES
    widest = ROW_VECTORS if rows == 1 else TILE_VECTORS
    column = 0
    while left:
        # The last two strips share what is left, since a narrow tile waits on its own sums.
        vectors = left if left <= widest else min(widest, (left + 1) // 2)
        row = 0
        while row < rows:
            height = rows - row if rows - row <= TILE_ROWS else min(TILE_ROWS, (rows - row + 1) // 2)
            _tile(a, b, c, scale, add, row, column, height, vectors)
            row += height
        column += vectors * LANES
        left -= vectors


@inner
def dot(a: Array, i: int, b: Array, j: int) -> float:
    """a[i] @ b[j], over the width of `a`."""
    sums = splat(0.0)
    for column in range(0, a.shape[1], LANES):
        sums += load(a, i, column) * load(b, j, column)
    return total(sums)


@inner
def copy_row(source: Array, i: int, target: Array, j: int, scale: float) -> None:
    """target[j] = scale * source[i], over the width of `source`."""
    for column in range(0, source.shape[1], LANES):
        store(target, j, column, load(source, i, column) * scale)


@inner
def tanh(x: Any) -> Any:
    """tanh of a vector, within 4e-16: Lambert's continued fraction at x / 4, and the angle doubled twice."""
    x = maximum(minimum(x, 20.0), -20.0) * 0.25
    s = x * x
    p = x * ((((s + 990.0) * s + 135135.0) * s + 4729725.0) * s + 34459425.0)
    q = (((45.0 * s + 13860.0) * s + 945945.0) * s + 16216200.0) * s + 34459425.0
    p, q = 2.0 * p * q, p * p + q * q
    return 2.0 * p * q / (p * p + q * q)
