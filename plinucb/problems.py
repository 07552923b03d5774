"""The environment: the partitioned linear bandit of the thesis's chapter 4."""

import functools
import reprlib
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plinucb import checks
from plinucb.layout import LARGEST_MODEL, Layout
from plinucb.menus import ChangingSupply, FixedSupply, ImplicitArms, Supply
from plinucb.noise import NOISES

LARGEST_CUBE = 20
LARGEST_LISTS = 2e8
"""The most numbers in a problem's distinct arm sets together."""

# The read-only arm sets that problems hold, by id. Another problem can share one without a copy.
_held: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()


def hypercube(dim: int, size: float = 1.0) -> np.ndarray:
    """The 2^dim vectors whose coordinates are all ``-size`` or ``size`` (thesis §6.2)."""
    if (dim := checks.integer("dim", dim, 1)) > LARGEST_CUBE:
        raise ValueError(
            f"dim={dim} would list 2^{dim} arms, and the limit is 2^{LARGEST_CUBE}: "
            f"use pl.Box({dim}), which does not list them"
        )
    bits = np.arange(2**dim)[:, None] >> np.arange(dim)[::-1] & 1
    return (2.0 * bits - 1) * checks.positive("size", size)


def long_tail(n_contexts: int, p: float) -> np.ndarray:
    """Arrival probabilities: ``p`` for context 0, and an equal share of the rest for the others."""
    n_tail = checks.integer("n_contexts", n_contexts, 2, LARGEST_MODEL / 4) - 1
    p = checks.number("p", p, 0, 1)
    return np.r_[p, np.full(n_tail, (1 - p) / n_tail)]


def portable(values: Any) -> np.ndarray:
    """Round to about seven digits, so that numbers from a fit are the same on every processor.

    Linear algebra libraries differ in their last bits, and a run can turn on those at a near-tie.
    """
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.round(mantissas * 2**24), exponents - 24)


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """N linear bandits whose parameters share their first k coordinates (equation 4.1).

    Args:
        theta_global: the k shared numbers. It may be empty.
        theta_local: N vectors, one for each context. Their lengths may differ.
        arms: one (K, d) array; a list of N arrays; an implicit set such as ``Box(d)``; or a
            function ``arms(t, context, rng)`` that returns round t's array.
        noise_sd: the standard deviation of the noise.
        arrivals: ``"round-robin"``, ``"uniform"`` or N probabilities.
        noise: ``"gaussian"``, ``"uniform"`` or ``"student-t"`` (3 degrees of freedom).

    Attributes:
        theta: each context's whole parameter as a row, padded with zeros to the longest.
        dims: each context's dimension.
    """

    theta_global: Any
    theta_local: Any
    arms: Any
    noise_sd: float = 1.0
    arrivals: Any = "round-robin"
    noise: str = "gaussian"
    theta: np.ndarray = field(init=False)
    dims: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        shared = checks.array("theta_global", self.theta_global, 1)
        local = _vectors(self.theta_local)
        dims = tuple(len(shared) + len(vector) for vector in local)
        if not dims or min(dims) == 0:
            raise ValueError(
                "theta_local must have a vector for each context, and each context a coordinate, "
                f"not {reprlib.repr(self.theta_local)}"
            )
        checks.choice("noise", self.noise, NOISES)
        theta = np.zeros((len(dims), max(dims)))
        theta[:, : len(shared)] = shared
        for row, vector in zip(theta, local, strict=True):
            row[len(shared) : len(shared) + len(vector)] = vector
        for values in (theta, shared, *local):
            values.flags.writeable = False
        vars(self).update(
            theta_global=shared,
            theta_local=local,
            arms=_arms(self.arms, dims),
            noise_sd=checks.number("noise_sd", self.noise_sd, 0),
            arrivals=_arrivals(self.arrivals, len(dims)),
            theta=theta,
            dims=dims,
        )

    def __repr__(self) -> str:
        return (
            f"Problem(n_contexts={self.n_contexts}, dim={self.theta.shape[1]}, "
            f"n_global={self.n_global}, noise_sd={self.noise_sd:g})"
        )

    @property
    def n_contexts(self) -> int:
        """The number of contexts, N."""
        return len(self.dims)

    @property
    def n_global(self) -> int:
        """The number of global coordinates, k."""
        return len(self.theta_global)

    @functools.cached_property
    def _dims(self) -> np.ndarray:
        return np.array(self.dims)

    def layout(self, seed: int) -> Layout:
        """The sizes that a policy is told."""
        return Layout(self._dims.copy(), self.n_global, seed)

    def arms_of(self, context: int) -> Any:
        """A context's arm set."""
        checks.integer("context", context, 0, self.n_contexts - 1)
        return self.arms[context] if isinstance(self.arms, tuple) else self.arms

    def subarm_gap(self, context: int, subarm: np.ndarray) -> float:
        """The global reward that ``subarm`` loses to the best in a context's arms.

        It is NaN where the arms change each round.
        """
        arms, k = self.arms_of(context), self.n_global
        if isinstance(arms, ImplicitArms):
            arms = arms.maximise(np.r_[self.theta_global, np.zeros(arms.dim - k)])[None]
        elif callable(arms):
            return np.nan
        return float(((arms[:, :k] - subarm) @ self.theta_global).max())

    def supply(self, previous: Supply | None = None) -> Supply:
        """The arm sets in the form that the loop takes. ``previous`` is never used again."""
        theta = self.theta.copy()
        if isinstance(self.arms, ImplicitArms):
            return self.arms.supply(theta)
        if callable(self.arms):
            return ChangingSupply(self.arms, theta, self.dims)
        sets = self.arms if isinstance(self.arms, tuple) else [self.arms]
        return FixedSupply(sets, theta, previous)

    def draw_contexts(
        self, first_round: int, count: int, rng: Callable[[], np.random.Generator]
    ) -> np.ndarray:
        """The contexts of the next ``count`` rounds."""
        if not isinstance(self.arrivals, str):
            edges = self.arrivals.cumsum()
            return np.searchsorted(edges / edges[-1], rng().random(count), side="right")
        if self.arrivals == "uniform":
            return (rng().random(count) * self.n_contexts).astype(np.int64)
        return _in_turn(first_round % self.n_contexts, count, self.n_contexts).copy()

    def draw_noise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The noise of the next ``count`` rounds."""
        return self.noise_sd * NOISES[self.noise](rng, count)


@functools.lru_cache(16)
def _in_turn(first: int, count: int, n_contexts: int) -> np.ndarray:
    rounds = np.arange(first, first + count)
    return rounds - rounds // n_contexts * n_contexts  # NumPy's % is far slower


def _vectors(value: Any) -> tuple[np.ndarray, ...]:
    if hasattr(value, "shape"):
        return tuple(checks.array("theta_local", value, 2))
    if not isinstance(value, Sequence):
        raise TypeError(f"theta_local must be a list of vectors, not {reprlib.repr(value)}")
    return tuple(checks.array(f"theta_local[{i}]", vector, 1) for i, vector in enumerate(value))


def _arms(value: Any, dims: tuple[int, ...]) -> Any:
    if callable(value):
        return value
    is_list = isinstance(value, Sequence) or getattr(value, "ndim", 0) == 3
    if is_list and any(isinstance(part, ImplicitArms) for part in value):
        raise ValueError(f"arms may be one implicit set, but not a list: {reprlib.repr(value)}")
    if is_list and len(value) > 0 and np.ndim(value[0]) == 2:
        if len(value) != len(dims):
            raise ValueError(f"arms lists {len(value)} sets, but there are {len(dims)} contexts")
        return _one_for_each(list(value), dims)
    if len(set(dims)) > 1:
        raise ValueError(
            f"arms must be one array for each context, as their dimensions differ: "
            f"{reprlib.repr(dims)}"
        )
    if not isinstance(value, ImplicitArms):
        return _listed("arms", value, dims[0])
    if value.dim != dims[0]:
        raise ValueError(f"arms has dimension {value.dim}, but theta has {dims[0]}")
    return value


def _one_for_each(sets: list[Any], dims: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The contexts' arm sets. One that is given for several contexts is kept once."""
    distinct = {id(arms): arms for arms in sets}
    if (size := sum(map(np.size, distinct.values()))) > LARGEST_LISTS:
        raise ValueError(
            f"arms holds {size:,} numbers, and the limit is {LARGEST_LISTS:g}: give contexts with "
            "the same arms the same array, or use an implicit set"
        )
    for i, (arms, dim) in enumerate(zip(sets, dims, strict=True)):
        distinct[id(arms)] = _listed(f"arms[{i}]", distinct[id(arms)], dim)
    return tuple(distinct[id(arms)] for arms in sets)


def _listed(name: str, value: Any, dim: int) -> np.ndarray:
    if id(value) in _held and value.shape[1] == dim:
        return value
    arms = checks.arm_set(name, value, dim)
    arms.flags.writeable = False
    _held[id(arms)] = arms
    return arms


def _arrivals(value: Any, n_contexts: int) -> Any:
    if isinstance(value, str):
        if value in ("round-robin", "uniform"):
            return value
    else:
        chances = checks.array("arrivals", value, 1)
        if len(chances) == n_contexts and chances.min() >= 0 and abs(chances.sum() - 1) < 1e-6:
            return chances
    raise ValueError(
        f"arrivals must be 'round-robin', 'uniform' or {n_contexts} probabilities that sum to 1, "
        f"not {reprlib.repr(value)}"
    )
