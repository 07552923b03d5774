"""How the package compiles: two decorators for functions, and one for a policy's state."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.compiler import Compiler
from numba.core.types import unliteral
from numba.extending import overload_method

from plinucb.code_cache import CodeCache

C = TypeVar("C", bound=type)

# Without numba's runtime there is no reference counting, which would double the cost of a round.
HOT: dict[str, Any] = {
    "_nrt": False,
    "forceinline": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
COLD = HOT | {"_nrt": True, "forceinline": False}
METHODS = ("score", "learn", "fires", "pick", "ellipsoid", "given", "best_for", "climb")

_LEAVES = (np.ndarray, float, int, np.generic)
_compiled_classes: set[type] = set()
_registered: set[str] = set()


def _jit(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    dispatcher: Any = numba.njit(**options)(function)
    dispatcher.options = options
    pipeline = options.get("pipeline_class")
    dispatcher._cache = CodeCache(function, pipeline.__name__ if pipeline else "")
    # numba would compile a function anew for each constant that it is called with.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)
    return dispatcher


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that runs every round. It may slice arrays, but not create any.

    Only another kernel may receive a tuple of arrays from it, as it counts no references.
    """
    return _jit(function, HOT)


def recompiled(function: Any, pipeline: type) -> Any:
    """A copy of a kernel or a routine that goes through another of numba's pipelines."""
    return _jit(function.py_func, function.options | {"pipeline_class": pipeline})


class _NoOverlap(Compiler):
    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


def kernel_on_distinct_arrays(function: Callable[..., Any]) -> Any:
    """A kernel whose arrays never overlap, so that their values can stay in registers."""
    return recompiled(kernel(function), _NoOverlap)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that runs rarely. It may create arrays, but returns none to a kernel."""
    return _jit(function, COLD)


def compiled(cls: C) -> C:
    """Compile a NamedTuple's ``score``, ``learn`` and other ``METHODS`` as kernels.

    They stay ordinary methods too, so the same source runs when a field is a plain Python object.
    """
    _compiled_classes.add(cls)
    CodeCache.watch(cls.__module__)
    for name in METHODS:
        if name not in _registered and inspect.isfunction(getattr(cls, name, None)):
            _register(name, inspect.signature(getattr(cls, name)))
    return cls


def is_compiled(value: object) -> bool:
    """Whether compiled code can take this state, and everything in it."""
    if not isinstance(value, tuple):
        return isinstance(value, _LEAVES)
    plain = type(value) not in _compiled_classes and _has_methods(type(value))  # type: ignore[arg-type]
    return not plain and all(map(is_compiled, value))


@functools.cache
def _has_methods(cls: type) -> bool:
    return any(inspect.isfunction(getattr(cls, name, None)) for name in METHODS)


def _register(name: str, signature: inspect.Signature) -> None:
    def method_of_class(self: Any, *args: Any) -> Any:
        return getattr(self.instance_class, name, None)

    method_of_class.__signature__ = signature  # type: ignore[attr-defined]
    options: dict[str, Any] = {"jit_options": HOT | {"no_cpython_wrapper": True}, "strict": False}
    overload_method(numba.types.BaseNamedTuple, name, **options)(method_of_class)
    _registered.add(name)
