"""One round's arms, as a policy sees them, and the rule that picks among their scores."""

from typing import Any, NamedTuple

import numpy as np

from plinucb import lanes
from plinucb.checks import LARGEST
from plinucb.compiled import kernel
from plinucb.draws import uniform
from plinucb.lanes import WIDTH

TIE = 1e-11
"""Scores within this fraction of the best one count as tied."""

GUESSES = 1024
"""How many contexts' last choices ``best_arm_given`` remembers. A power of two."""


class Offer(NamedTuple):
    """The arms on offer, and room to score them.

    Attributes:
        arms: K rows of d numbers. A context of lower dimension has zeros at the end.
        blocks: the same arms, 32 to a block: ``blocks[b, 1 + j, a]`` is coordinate j of arm
            32 b + a. Row 0 of a block is zero, in the place of the reward.
        scores: where ``score`` writes each arm's index. Its length is padded to whole blocks.
        notes: as long as ``scores``, and one more. A policy may keep there what it worked out
            about this arm set. The last entry is zero when the set is new to it.
        spare: four scratch rows, each as long as ``scores``.
        work: 2 d + 2 scratch rows of 32, for one block.
        random: the state for :mod:`plinucb.draws`.
    """

    arms: np.ndarray
    blocks: np.ndarray
    scores: np.ndarray
    notes: np.ndarray
    spare: np.ndarray
    work: np.ndarray
    random: np.ndarray


@kernel
def copy_padded(given: np.ndarray, padded: np.ndarray) -> bool:
    """Copy a vector and pad it with zeros. Returns whether every value is in bounds."""
    within = True
    for j in range(len(given)):
        within &= abs(given[j]) <= LARGEST
        padded[j] = given[j]
    for j in range(len(given), len(padded)):
        padded[j] = 0.0
    return within


@kernel
def lay_out(given: np.ndarray, arms: np.ndarray, blocks: np.ndarray) -> bool:
    """Copy arms into the two layouts of an ``Offer``. Returns whether all values are in bounds."""
    within, dim = True, arms.shape[1]
    for first in range(0, len(given), WIDTH):
        block, rows = blocks[first // WIDTH], arms[first : min(first + WIDTH, len(given))]
        for lane in range(len(rows)):
            within &= copy_padded(given[first + lane], rows[lane])
        tiled = dim // 8 * 8 if len(rows) == WIDTH else 0
        for j in range(0, tiled, 8):
            for lane in range(0, WIDTH, 8):
                lanes.transpose(rows, lane * dim + j, dim, block, (1 + j) * WIDTH + lane)
        for j in range(tiled, dim):
            for lane in range(len(rows)):
                block[1 + j, lane] = rows[lane, j]
    return within


@kernel
def block_means(theta: np.ndarray, block: np.ndarray) -> Any:
    """theta' a for the 32 arms of a block, summed in the order of the coordinates."""
    means = lanes.full(0.0)
    for j in range(len(theta)):
        means += theta[j] * lanes.load(block, (1 + j) * WIDTH)
    return means


@kernel
def _tied_from(best: float) -> float:
    return min(best * (1.0 - TIE), best * (1.0 + TIE))


@kernel
def best_arm(offer: Offer) -> int:
    """The arm with the highest score. Ties are broken uniformly at random."""
    n_arms, best = len(offer.arms), -np.inf
    if n_arms <= WIDTH:  # without loops, for one block and no tie
        scores = lanes.head(lanes.load(offer.scores, 0), n_arms)
        bits = lanes.reaching(scores, _tied_from(lanes.largest(scores)))
        if bits and not bits & (bits - 1):
            return lanes.lowest_bit(bits)

    for start in range(0, n_arms, WIDTH):
        best = max(best, lanes.largest(lanes.head(lanes.load(offer.scores, start), n_arms - start)))
    floor = _tied_from(best)

    choice, tied = -1, 0
    for start in range(0, n_arms, WIDTH):
        bits = lanes.reaching(lanes.load(offer.scores, start), floor)
        while bits and start + lanes.lowest_bit(bits) < n_arms:
            tied += 1
            if tied == 1 or uniform(offer.random) * tied < 1.0:
                choice = start + lanes.lowest_bit(bits)
            bits &= bits - 1
    if choice < 0:
        raise FloatingPointError("the policy's scores are NaN")
    return choice


@kernel
def best_arm_given(offer: Offer, guesses: np.ndarray, context: int) -> int:
    """``best_arm``, but sooner when a context's last choice is again the only best.

    That holds in most rounds. The processor learns to bet on the test below, and so starts on the
    update before the scores are ready. ``guesses`` has ``GUESSES`` entries, and changes no result.
    """
    n_arms, slot = len(offer.arms), context & (GUESSES - 1)
    guess = guesses[slot] & (WIDTH - 1)
    if 1 < n_arms <= WIDTH:
        beaten = lanes.below(lanes.load(offer.scores, 0), _tied_from(offer.scores[guess]))
        if ~beaten & ((1 << n_arms) - 1) == 1 << guess:
            return guess
    choice = guesses[slot] = best_arm(offer)
    return choice


@kernel
def same(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether two vectors of one length are equal."""
    j = 0
    while j < len(left) and left[j] == right[j]:
        j += 1
    return j == len(left)
