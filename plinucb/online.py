"""The compiled side of the online agent: check one call's values, then run the policy."""

from typing import Any, NamedTuple

import numpy as np

from plinucb import arguments
from plinucb.checks import LARGEST
from plinucb.compiled import kernel
from plinucb.lanes import WIDTH, aligned
from plinucb.offer import Offer, best_arm, copy_padded, lay_out

REFUSED = -1


class Desk(NamedTuple):
    """The arrays of an ``Offer`` of up to ``len(arms)`` arms.

    ``size`` is the number of arms that the last call left here. ``padded`` takes an update's arm.
    """

    arms: np.ndarray
    blocks: np.ndarray
    scores: np.ndarray
    notes: np.ndarray
    spare: np.ndarray
    work: np.ndarray
    size: np.ndarray
    padded: np.ndarray


def new_desk(n_arms: int, dim: int) -> Desk:
    """A desk for at least ``n_arms`` arms."""
    n_blocks = -(-n_arms // WIDTH)
    rows = aligned(6, (n_blocks + 1) * WIDTH)
    return Desk(
        np.zeros((n_blocks * WIDTH, dim)),
        aligned(n_blocks, dim + 1, WIDTH),
        rows[0],
        rows[1],
        rows[2:],
        aligned(2 * dim + 2, WIDTH),
        np.zeros(1, np.int64),
        np.zeros(dim),
    )


@kernel
def _on_desk(arms: np.ndarray, desk: Desk) -> bool:
    """Whether these are the last call's arms, which are checked and laid out already."""
    if len(arms) != desk.size[0] or arms.shape[1] != desk.arms.shape[1]:
        return False
    differences = 0
    for i in range(arms.size):
        differences += arms.flat[i] != desk.arms.flat[i]
    return differences == 0


@kernel
def choose(pinned: Any, given_context: Any, given_arms: Any) -> int:
    """The best arm's row; REFUSED unless the arms are valid, contiguous and fit on the desk."""
    state, dims, desk, random = pinned[0]
    context, arms = arguments.index(given_context), arguments.matrix(given_arms)
    if not (0 <= context < len(dims) and 0 < dims[context] == arms.shape[1]):
        return REFUSED
    n_arms, n_blocks = len(arms), (len(arms) + WIDTH - 1) // WIDTH
    if not 0 < n_arms <= len(desk.arms) or arms.strides != (8 * arms.shape[1], 8):
        return REFUSED
    notes = desk.notes[: n_blocks * WIDTH + 1]
    offer = Offer(
        desk.arms[:n_arms],
        desk.blocks[:n_blocks],
        desk.scores,
        notes,
        desk.spare,
        desk.work,
        random,
    )
    if not _on_desk(arms, desk):
        desk.size[0] = notes[-1] = 0
        if not lay_out(arms, offer.arms, offer.blocks):
            return REFUSED
        desk.size[0] = n_arms
    state.score(context, offer)
    return best_arm(offer)


@kernel
def learn(pinned: Any, given_context: Any, given_arm: Any, given_reward: Any) -> int:
    """Update the state; REFUSED, with the state as it was, unless all three are valid."""
    state, dims, desk, _ = pinned[0]
    context, arm = arguments.index(given_context), arguments.vector(given_arm)
    reward = arguments.number(given_reward)
    if not (0 <= context < len(dims) and 0 < dims[context] == len(arm)):
        return REFUSED
    if not (copy_padded(arm, desk.padded) and abs(reward) <= LARGEST):
        return REFUSED
    state.learn(context, desk.padded, reward)
    return 0


@kernel
def pick(state: Any, context: int, menu: Any, random: np.ndarray, arm: np.ndarray) -> None:
    """Write to ``arm`` the state's choice from an implicit set's menu."""
    menu.pick(state, 0, context, random, arm)
