"""Pass a state to compiled code once, instead of in every call.

numba unpacks each array of each argument whenever Python calls it, which takes longer than a small
round. A pinned value is kept unpacked, and a call passes only its address.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.registry import cpu_target
from numba.extending import NativeValue, models, register_model, unbox

from plinucb.compiled import is_compiled, kernel
from plinucb.unchecked import OBJECT


class _Address(types.CPointer):
    """Points to a value in the form that compiled code holds it. In Python it is an int."""


@register_model(_Address)
def _address_model(manager: Any, kind: _Address) -> Any:
    return models.PrimitiveModel(manager, kind, manager[kind.dtype].get_value_type().as_pointer())


@unbox(_Address)
def _unbox_address(kind: _Address, number: Any, c: Any) -> Any:
    pointer = c.pyapi.long_as_voidptr(number)
    return NativeValue(c.builder.bitcast(pointer, c.context.get_value_type(kind)))


@kernel
def _store(address: Any, value: Any) -> None:
    address[0] = value


class _Pin(int):
    """An address that keeps alive what it points to."""

    owners: tuple[Any, np.ndarray]


def _form(value: Any) -> Any:
    """What decides a value's type in compiled code. numba takes ten times as long to find that."""
    if isinstance(value, tuple):
        return type(value), *map(_form, value)
    is_array = isinstance(value, np.ndarray)
    return (value.dtype, value.ndim, value.flags.num) if is_array else type(value)


_machine_code: dict[Any, tuple[int, Callable[..., None], list[Callable[..., Any]]]] = {}


def bind(value: tuple[Any, ...], *kernels: Any) -> list[Callable[..., Any]]:
    """The kernels, with a first argument from which they read ``value`` as ``pinned[0]``.

    Its arrays are shared, not copied. The other arguments arrive :mod:`plinucb.unchecked`.
    """
    if not is_compiled(value):
        return [functools.partial(each.py_func, [value]) for each in kernels]
    if (key := (_form(value), kernels)) not in _machine_code:
        kind, context = numba.typeof(value), cpu_target.target_context
        others = [[OBJECT] * (each.py_func.__code__.co_argcount - 1) for each in kernels]
        _machine_code[key] = (
            context.get_abi_sizeof(context.get_value_type(kind)),
            _store.compile((_Address(kind), kind)),
            [
                each.compile((_Address(kind), *rest))
                for each, rest in zip(kernels, others, strict=True)
            ],
        )
    size, store, functions = _machine_code[key]
    room = np.empty(size, np.uint8)
    pin = _Pin(room.ctypes.data)
    pin.owners = value, room
    store(pin, value)
    return [functools.partial(function, pin) for function in functions]
