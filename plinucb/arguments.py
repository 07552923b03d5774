"""Read a caller's arguments inside compiled code, where testing their types costs far less.

Each reader takes the usual types. For anything else it gives a value that no kernel accepts, and
Python then converts the argument or names the fault.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

OBJECT = types.Object(object)
"""The type of an argument that numba is to pass on as it is."""

_INTEGERS = int, np.int64, np.int32
_NUMBERS = float, np.float64, np.float32, bool, np.bool_, *_INTEGERS
# Cached machine code finds these objects by name, as their addresses differ in each process.
_NAMED: dict[str, Any] = {repr(cls): cls for cls in (*_NUMBERS, np.ndarray)}
_NAMED |= {"dtype": "dtype", "ndim": "ndim", "float64": np.dtype(float), "1": 1, "2": 2}
for _name, _object in _NAMED.items():
    binding.add_symbol(f"plinucb {_name}", id(_object))


def _named(api: Any, name: str) -> Any:
    return api.get_c_object(f"plinucb {name}")


def _is_one_of(api: Any, value: Any, *classes: type) -> Any:
    cls = api.get_type(value)
    tests = (api.builder.icmp_unsigned("==", cls, _named(api, repr(each))) for each in classes)
    return functools.reduce(api.builder.or_, tests)


def _has(api: Any, array: Any, attribute: str, name: str) -> Any:
    """Whether an array's attribute equals the object of that name."""
    integer, found = ir.IntType(32), api.object_getattr(array, _named(api, attribute))
    kind = ir.FunctionType(integer, [api.pyobj, api.pyobj, integer])
    compare = cgutils.get_or_insert_function(api.module, kind, "PyObject_RichCompareBool")
    equal = api.builder.call(compare, [found, _named(api, name), integer(2)])  # 2 is Py_EQ
    api.decref(found)
    return api.builder.icmp_signed("==", equal, integer(1))


def _compiles_to(reader: Callable[[Any], Any], kind: Any, read: Callable[..., Any]) -> None:
    type_callable(reader)(lambda context: lambda value: kind)

    @lower_builtin(reader, OBJECT)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return read(context.get_python_api(builder), args[0])


def _scalar_reader(kind: Any, classes: tuple[type, ...], convert: str, refused: Any) -> Any:
    def reader(value: Any) -> Any:  # for a state in plain Python, which gets the commonest two
        return value if type(value) in classes[:2] else refused

    def read(api: Any, value: Any) -> Any:
        builder, otherwise = api.builder, api.context.get_constant(kind, refused)
        result = cgutils.alloca_once_value(builder, otherwise)
        with builder.if_then(_is_one_of(api, value, *classes), likely=True):
            builder.store(getattr(api, convert)(value), result)
            with builder.if_then(api.c_api_error(), likely=False):  # an integer too large
                api.err_clear()
                builder.store(otherwise, result)
        return builder.load(result)

    _compiles_to(reader, kind, read)
    return reader


def _array_reader(ndim: int, order: Literal["A", "C"]) -> Any:
    kind = types.Array(types.float64, ndim, order, readonly=True)

    def reader(value: Any) -> np.ndarray:
        fits = type(value) is np.ndarray and value.ndim == ndim and value.dtype == float
        return value if fits else np.empty([0] * ndim)

    def read(api: Any, value: Any) -> Any:
        builder = api.builder
        array = api.context.make_array(kind)(api.context, builder)  # it starts with no entries
        with builder.if_then(_is_one_of(api, value, np.ndarray), likely=True):
            fits = _has(api, value, "ndim", str(ndim)), _has(api, value, "dtype", "float64")
            with builder.if_then(builder.and_(*fits), likely=True):
                api.numba_array_adaptor(value, builder.bitcast(array._getpointer(), api.voidptr))
        return array._getvalue()

    _compiles_to(reader, kind, read)
    return reader


index = _scalar_reader(types.int64, _INTEGERS, "long_as_longlong", -1)
"""An integer, or else -1."""

number = _scalar_reader(types.float64, _NUMBERS, "float_as_double", math.nan)
"""A number, or else NaN."""

vector = _array_reader(1, "A")
"""A float64 vector, or else an empty one."""

matrix = _array_reader(2, "C")
"""A float64 matrix, or else an empty one. The kernel must check that it is contiguous."""
