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

from plinucb.arguments import OBJECT
from plinucb.compiled import is_compiled, kernel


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


def _form(value: Any) -> Any:
    """What decides a value's type in compiled code. numba takes ten times as long to find that."""
    if isinstance(value, tuple):
        return type(value), *map(_form, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return type(value) if type(value) in (float, bool) else numba.typeof(value)


class _Code:
    """The machine code for values of one form."""

    def __init__(self, value: tuple[Any, ...]) -> None:
        kind, context = numba.typeof(value), cpu_target.target_context
        self.address = _Address(kind)
        self.size = context.get_abi_sizeof(context.get_value_type(kind))
        self.store = _store.compile((self.address, kind))
        self.of = functools.cache(self._compile)

    def _compile(self, function: Any) -> Callable[..., Any]:
        others = [OBJECT] * (function.py_func.__code__.co_argcount - 1)
        return function.compile((self.address, *others))


_codes: dict[Any, _Code] = {}


class Pinned:
    """A tuple that kernels read as ``pinned[0]``. Its arrays are shared, not copied.

    If one of them is resized in place, ``renew`` must come before the next call.
    """

    def __init__(self, value: tuple[Any, ...]) -> None:
        self.held, self.code = [value], None
        if is_compiled(value):
            form = _form(value)
            self.code = _codes.get(form) or _codes.setdefault(form, _Code(value))
            self.room = np.empty(self.code.size, np.uint8)
            self.address = self.room.ctypes.data
        self.renew(value)

    def renew(self, value: tuple[Any, ...]) -> None:
        """Hold this value instead. Its parts must have the same types as the first one's."""
        if self.code:
            self.code.store(self.address, value)
        self.held[0] = value

    def bind(self, function: Any) -> Callable[..., Any]:
        """The kernel with this as its first argument, valid for as long as this object lives.

        It must read its other arguments with :mod:`plinucb.arguments`.
        """
        if self.code:
            return functools.partial(self.code.of(function), self.address)
        return functools.partial(function.py_func, self.held)
