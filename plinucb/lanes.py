"""Arithmetic on 32 numbers at once, so that a kernel scores a block of arms as it would one.

``load`` gives a value that supports ``+``, ``-`` and ``*``, with another such value or a float.
It lives in vector registers. These names exist only inside compiled code.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 32
intrinsic: Callable[..., Any] = extending.intrinsic  # callers do not pass its first argument
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def aligned(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, where whole blocks load fastest."""
    size = math.prod(shape)
    spare = np.zeros(size + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + size].reshape(shape)


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    vector = builder.insert_element(
        ir.VectorType(value.type, WIDTH)(None), value, ir.IntType(32)(0)
    )
    return builder.shuffle_vector(vector, vector, _INDICES(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @type_callable(symbol)
    def result_type(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            return _LANES if {left, right} - {types.float64} == {_LANES} else None

        return typer

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, arg) for arg in args))

    for pair in ((_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)):
        lower_builtin(symbol, *pair)(lower)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul")):
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, "i" + _name), _instruction)


@intrinsic
def full(typing: Any, value: Any) -> Any:
    """``value`` in every lane."""
    return _LANES(types.float64), lambda _, builder, __, args: _spread(builder, args[0])


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """The 32 floats that lie ``start`` places into a contiguous array."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return _LANES(array, types.intp), lower


@intrinsic
def store(typing: Any, array: Any, start: Any, values: Any) -> Any:
    """Write 32 floats ``start`` places into a contiguous array."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)

    return types.none(array, types.intp, _LANES), lower


@intrinsic
def transpose(typing: Any, rows: Any, first: Any, step: Any, block: Any, start: Any) -> Any:
    """Copy a tile of 8 by 8 floats, so that each of its rows becomes a lane of ``block``.

    The tile begins ``first`` places into ``rows``, whose rows have length ``step``. It is written
    from ``start`` places into ``block``.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def eight_rows(kind: Any, array: Any, place: Any, length: Any) -> Iterator[Any]:
            for _ in range(8):
                address = _address(context, builder, kind, array, place)
                yield builder.bitcast(address, ir.VectorType(ir.DoubleType(), 8).as_pointer())
                place = builder.add(place, length)

        tile = [builder.load(row, align=8) for row in eight_rows(rows, *args[:3])]
        order = ir.VectorType(ir.IntType(32), 8)
        zips = [order([half + i // 2 + i % 2 * 8 for i in range(8)]) for half in (0, 4)]
        for _ in range(3):  # three perfect shuffles transpose it
            tile = [builder.shuffle_vector(tile[i], tile[i + 4], z) for i in range(4) for z in zips]
        targets = eight_rows(block, args[3], args[4], args[4].type(WIDTH))
        for values, row in zip(tile, targets, strict=True):
            builder.store(values, row, align=8)

    return types.none(rows, types.intp, types.intp, block, types.intp), lower


def _call(builder: Any, name: str, args: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(args))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, [_spread(builder, arg) for arg in args])


@intrinsic
def add_product(typing: Any, total: Any, left: Any, right: Any) -> Any:
    """``total + left * right``, in one instruction where the processor has it."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "fmuladd", [args[1], args[2], args[0]])

    return _LANES(_LANES, _LANES if left == _LANES else types.float64, _LANES), lower


@intrinsic
def subtract_product(typing: Any, total: Any, left: Any, right: Any) -> Any:
    """``total - left * right`` for a float ``left``, likewise in one instruction."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "fmuladd", [args[1], builder.fneg(args[2]), args[0]])

    return _LANES(_LANES, types.float64, _LANES), lower


@intrinsic
def sqrt(typing: Any, values: Any) -> Any:
    """Each lane's square root."""
    return _LANES(_LANES), lambda _, builder, __, args: _call(builder, "sqrt", args)


@intrinsic
def head(typing: Any, values: Any, count: Any) -> Any:
    """The first ``count`` lanes, with minus infinity in the rest."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limit = _spread(builder, builder.trunc(args[1], ir.IntType(32)))
        kept = builder.icmp_signed("<", _INDICES(list(range(WIDTH))), limit)
        return builder.select(kept, args[0], _VECTOR([-np.inf] * WIDTH))

    return _LANES(_LANES, types.intp), lower


def _fold(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    while (half := vector.type.count // 2) > 0:
        indices = ir.VectorType(ir.IntType(32), half)
        halves = (indices(list(range(start, start + half))) for start in (0, half))
        vector = combine(builder, *(builder.shuffle_vector(vector, vector, h) for h in halves))
    return builder.extract_element(vector, ir.IntType(32)(0))


@intrinsic
def largest(typing: Any, values: Any) -> Any:
    """The largest lane."""
    return types.float64(_LANES), lambda _, builder, __, args: _fold(builder, args[0], _larger)


@intrinsic
def total(typing: Any, values: Any) -> Any:
    """The sum of the lanes, always in the same order."""
    add = ir.IRBuilder.fadd
    return types.float64(_LANES), lambda _, builder, __, args: _fold(builder, args[0], add)


def _comparison(symbol: str) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.fcmp_ordered(symbol, args[0], _spread(builder, args[1]))
        return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(_LANES, types.float64), lower


@intrinsic
def reaching(typing: Any, values: Any, floor: Any) -> Any:
    """An integer with a bit set for each lane that is at least ``floor``."""
    return _comparison(">=")


@intrinsic
def below(typing: Any, values: Any, floor: Any) -> Any:
    """Likewise for each lane that is less than ``floor``. A NaN is in neither set."""
    return _comparison("<")


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The first lane in a result of ``reaching``."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), lower
