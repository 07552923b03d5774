"""The one incremental ridge estimator, kept as a triangular factor.

A *factor* is a (d + 1, d + 1) array. Column 0 belongs to the reward and column j to coordinate
j - 1. Row j holds a regression for that coordinate, given those before it::

    theta_j = factor[j, 0] - sum(factor[j, i] * theta_i for 1 <= i < j),  variance factor[j, j]

in units of the noise variance. ``factor[0, 0]`` is the minimum of the penalised squared error.
This is V = L'DL, updated by square-root-free Givens rotations (Gentleman's method), so it never
subtracts variances and stays accurate on large or collinear arms.

The order matters here. Global coordinates come first, so rows past k already describe the local
parameter *given* the global one. To share, a policy swaps rows 1 to k for another factor.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from plinucb import lanes
from plinucb.compiled import kernel, kernel_on_distinct_arrays
from plinucb.lanes import WIDTH
from plinucb.offer import Offer
from plinucb.unroll import short, unrolled


class Ellipsoid(NamedTuple):
    """A context's confidence set, which is all that a search of an implicit arm set needs.

    The first four fields are the arguments of ``upper_bounds``. ``held`` is the global sub-arm
    that the policy holds to, or is empty. The factors may begin with ``hidden`` coordinates that
    no arm touches.
    """

    own: np.ndarray
    shared: np.ndarray
    k: int
    radius: float
    held: np.ndarray
    hidden: int


def new_factors(count: int, dim: int, ridge: float | np.ndarray) -> np.ndarray:
    """``count`` factors that have seen no data: V = ridge * I and b = 0."""
    factors = np.zeros((count, dim + 1, dim + 1))
    factors.reshape(count, -1)[:, dim + 2 :: dim + 2] = 1.0 / ridge
    return factors


@unrolled
@kernel_on_distinct_arrays
def absorb(factor: np.ndarray, row: np.ndarray, variance: float, stop: int) -> float:
    """Add an observation ``row = [reward, *arm]`` of the given variance to the rows past ``stop``.

    What those rows cannot explain is left in ``row[: stop + 1]``, and its variance is returned.
    """
    top = len(factor) - 1
    for step in range(top):
        j = top - step
        if j <= stop:
            break
        entries, value = factor[j], row[j]
        covariance = entries[j] * value
        grown = variance + covariance * value
        scale = 1.0 / grown
        keep, gain = variance * scale, covariance * scale
        entries[j] *= keep
        for i in range(j):
            old, part = entries[i], row[i]
            entries[i] = keep * old + gain * part
            row[i] = part - value * old
        variance = grown
    if stop == 0:
        factor[0, 0] += row[0] * row[0] / variance
    return variance


@short
@kernel
def fill(row: np.ndarray, arm: np.ndarray, reward: float) -> None:
    """Set ``row = [reward, *arm]``."""
    row[0] = reward
    for j in range(len(arm)):
        row[1 + j] = arm[j]


@kernel
def update(factor: np.ndarray, row: np.ndarray, arm: np.ndarray, reward: float) -> float:
    """V += a a' and b += y a. Returns the error of the prediction made before the update."""
    fill(row, arm, reward)
    absorb(factor, row, 1.0, 0)
    return row[0]


@kernel
def _less(part: Any, weight: float, known: Any, top: int) -> Any:
    """part - weight * known. Only small factors fuse it: changing that would move seeded runs."""
    return lanes.subtract_product(part, weight, known) if top < 8 else part - weight * known


@unrolled
@kernel
def sweep(factor: np.ndarray, block: np.ndarray, work: np.ndarray, stop: int) -> Any:
    """What ``absorb`` would leave of 32 arms with no reward, written to ``work``.

    Returns the variance that the rows past ``stop`` give each arm. With ``stop = 0`` that is
    a' V^-1 a, and row 0 of ``work`` is minus the predicted reward. ``block`` may be ``work``.
    """
    top, variance = len(factor) - 1, lanes.full(0.0)
    for done in range(0, top + 1, 2):  # two rows at a time, which share each load
        i, after = top - done, max(top - done - 1, 0)
        part, following = lanes.load(block, i * WIDTH), lanes.load(block, after * WIDTH)
        for step in range(done):
            j = top - step
            if j <= stop:
                break
            known = lanes.load(work, j * WIDTH)
            part = _less(part, factor[j, i], known, top)
            following = _less(following, factor[j, after], known, top)
        if i > stop:
            following = _less(following, factor[i, after], part, top)
            variance = lanes.add_product(variance, factor[i, i] * part, part)
        if after > stop:
            variance = lanes.add_product(variance, factor[after, after] * following, following)
        lanes.store(work, after * WIDTH, following)
        lanes.store(work, i * WIDTH, part)
    return variance


@kernel
def upper_bounds(own: np.ndarray, shared: np.ndarray, k: int, radius: float, offer: Offer) -> None:
    """Score every arm: theta' a + radius * sqrt(a' V^-1 a).

    The first ``k`` coordinates are read from the factor ``shared`` and the rest from ``own``.
    """
    for b in range(len(offer.blocks)):
        variance = sweep(own, offer.blocks[b], offer.work, k)
        if k > 0:
            variance += sweep(shared, offer.work, offer.work, 0)
        bound = radius * lanes.sqrt(variance) - lanes.load(offer.work, 0)
        lanes.store(offer.scores, b * WIDTH, bound)


@kernel
def predict(factor: np.ndarray, offer: Offer, means: np.ndarray, widths: np.ndarray) -> None:
    """Write each arm's theta' a and sqrt(a' V^-1 a) to two rows as long as ``offer.scores``."""
    for b in range(len(offer.blocks)):
        variance = sweep(factor, offer.blocks[b], offer.work, 0)
        lanes.store(widths, b * WIDTH, lanes.sqrt(variance))
        lanes.store(means, b * WIDTH, 0.0 - lanes.load(offer.work, 0))


@kernel
def solve(factor: np.ndarray, theta: np.ndarray, known: int) -> None:
    """Fill ``theta[known:]`` with the estimate, taking ``theta[:known]`` as given."""
    for j in range(known, len(theta)):
        value = factor[j + 1, 0]
        for i in range(j):
            value -= factor[j + 1, i + 1] * theta[i]
        theta[j] = value


@kernel
def information(factor: np.ndarray, ridge: float, stop: int) -> float:
    """ln(det V / ridge^m) for the m coordinates past ``stop``."""
    total, product = 0.0, 1.0
    for j in range(stop + 1, len(factor)):
        product *= factor[j, j] * ridge
        if product < 1e-100:  # one logarithm serves many rows, until the product could underflow
            total, product = total - math.log(product), 1.0
    return max(total - math.log(product), 0.0)


def moments(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The estimate V^-1 b, and V^-1 itself."""
    inverse = np.linalg.inv(np.tril(factor[1:, 1:], -1) + np.eye(len(factor) - 1))
    return inverse @ factor[1:, 0], inverse * np.diag(factor)[1:] @ inverse.T


def combine(own: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """One factor with the global rows of ``shared`` and the local rows of ``own``."""
    factor = own.copy()
    factor[1 : len(shared), : len(shared)] = shared[1:]
    return factor
