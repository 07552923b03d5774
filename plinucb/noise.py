"""The laws of the reward's noise. Each has mean 0 and variance 1."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np.random.distributions import random_standard_normal

from plinucb.compiled import kernel
from plinucb.lanes import intrinsic

_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@intrinsic
def _bit_generator(typing: Any, address: Any) -> Any:
    """NumPy's ``bitgen_t`` at this address, in numba's form.

    numba's own way to take a generator needs 12 µs, and crashes if Ctrl-C comes meanwhile.
    """
    kind = types.NumPyRandomBitGeneratorType("bit_generator")
    fields = "state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double"

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = builder.inttoptr(args[0], args[0].type.as_pointer())
        generator = cgutils.create_struct_proxy(kind)(context, builder)
        for place, name in enumerate(fields):
            setattr(generator, name, builder.load(cgutils.gep(builder, words, place)))
        return generator._getvalue()

    return kind(types.intp), lower


@kernel
def _fill_gaussian(address: int, draws: np.ndarray) -> None:
    generator = _bit_generator(address)
    for t in range(len(draws)):
        draws[t] = random_standard_normal(generator)


def _gaussian(rng: np.random.Generator, count: int) -> np.ndarray:
    """``rng.standard_normal(count)``, from numba's faster copy of the same method."""
    draws = np.empty(count)
    _fill_gaussian(_open_capsule(rng.bit_generator.capsule, b"BitGenerator"), draws)
    return draws


NOISES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "gaussian": _gaussian,
    "uniform": lambda rng, n: rng.uniform(-(3**0.5), 3**0.5, n),
    "student-t": lambda rng, n: rng.standard_t(3, n) / 3**0.5,
}
