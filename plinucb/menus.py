"""What is on offer in each round of a simulation."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from plinucb import checks, lanes
from plinucb.compiled import compiled, kernel
from plinucb.lanes import WIDTH, aligned
from plinucb.layout import copy_into
from plinucb.offer import GUESSES, Offer, best_arm_given, block_means, lay_out
from plinucb.unroll import short

LONGEST_STRETCH = 8192
DrawArms = Callable[[int, int, np.random.Generator], Any]


@compiled
class Listed(NamedTuple):
    """Arm sets written out in full, end to end, with the room that an ``Offer`` needs.

    Set s has the rows ``starts[s, 0]`` up to ``starts[s + 1, 0]`` of ``arms``, and likewise the
    blocks that column 1 gives. Round t offers set ``offered[t]``. ``guesses`` is for
    ``best_arm_given``.
    """

    arms: np.ndarray
    blocks: np.ndarray
    starts: np.ndarray
    offered: np.ndarray
    notes: np.ndarray
    scores: np.ndarray
    spare: np.ndarray
    work: np.ndarray
    guesses: np.ndarray

    def pick(self, state: Any, t: int, context: int, random: np.ndarray, arm: np.ndarray) -> None:
        """Write to ``arm`` the arm that ``state`` scores highest in round ``t``."""
        s = self.offered[t]
        first, last = self.starts[s, 1], self.starts[s + 1, 1]
        offer = Offer(
            self.arms[self.starts[s, 0] : self.starts[s + 1, 0]],
            self.blocks[first:last],
            self.scores,
            self.notes[first * WIDTH + s : last * WIDTH + s + 1],
            self.spare,
            self.work,
            random,
        )
        state.score(context, offer)
        _copy(offer.arms[best_arm_given(offer, self.guesses, context)], arm)


@short
@kernel
def _copy(chosen: np.ndarray, arm: np.ndarray) -> None:
    for j in range(len(arm)):
        arm[j] = chosen[j]


def _empty_menu(n_sets: int, n_blocks: int, longest: int, dim: int) -> Listed:
    """Room for sets that fill ``n_blocks`` blocks in all, and at most ``longest`` each."""
    scratch = aligned(5, longest * WIDTH)
    return Listed(
        np.zeros((n_blocks * WIDTH, dim)),
        aligned(n_blocks, dim + 1, WIDTH),
        np.zeros((n_sets + 1, 2), np.int64),
        np.arange(n_sets),
        np.zeros(n_blocks * WIDTH + n_sets),
        scratch[0],
        scratch[1:],
        aligned(2 * dim + 2, WIDTH),
        np.zeros(GUESSES, np.uint8),
    )


def _blocks_for(arms: np.ndarray) -> int:
    return -(-len(arms) // WIDTH)


@kernel
def _put(menu: Listed, s: int, given: np.ndarray) -> bool:
    """Make ``given`` set s, after set s - 1. Returns whether all its values are in bounds."""
    row, block = menu.starts[s, 0], menu.starts[s, 1]
    menu.starts[s + 1, 0] = row + len(given)
    menu.starts[s + 1, 1] = block + (len(given) + WIDTH - 1) // WIDTH
    return lay_out(given, menu.arms[row:], menu.blocks[block:])


def _menu_of(sets: list[np.ndarray], dim: int) -> Listed:
    sizes = [_blocks_for(arms) for arms in sets]
    menu = _empty_menu(len(sizes), sum(sizes), max(sizes), dim)
    for s, arms in enumerate(sets):
        _put(menu, s, arms)
    return menu


@short
@kernel
def dot(theta: np.ndarray, arm: np.ndarray) -> float:
    """theta' a, always summed in the same order, so that the best arm's gap is exactly zero."""
    total = 0.0
    for j in range(len(arm)):
        total += theta[j] * arm[j]
    return total


@kernel
def _best_means(menu: Listed, theta: np.ndarray, contexts: np.ndarray, best: np.ndarray) -> None:
    """Each round's best mean reward, summed in the order of ``dot``."""
    for t in range(len(contexts)):
        s, best[t] = menu.offered[t], -np.inf
        left = menu.starts[s + 1, 0] - menu.starts[s, 0]
        for b in range(menu.starts[s, 1], menu.starts[s + 1, 1]):
            means = block_means(theta[contexts[t]], menu.blocks[b])
            best[t] = max(best[t], lanes.largest(lanes.head(means, left)))
            left -= WIDTH


class Supply(ABC):
    """The source of one run's menus. ``theta`` has a zero-padded row for each context."""

    @abstractmethod
    def stretch(
        self, first_round: int, contexts: np.ndarray, rng: Callable[[], np.random.Generator]
    ) -> tuple[Any, np.ndarray]:
        """A menu for the next rounds, and the best mean reward in each.

        It may cover fewer rounds than ``contexts`` does: a stretch should fit in a few megabytes
        and take well under a second, so that Ctrl-C is heard.
        """

    def fresh(self, menu: Any) -> Any:
        """The menu as the next policy must find it."""
        menu.notes[:] = 0
        return menu


class FixedSupply(Supply):
    """One arm set for all contexts, or one for each.

    ``previous`` is the last problem's supply, which is no longer in use. If it has these very
    arrays as its sets, its menu is taken over.
    """

    def __init__(
        self, sets: Sequence[np.ndarray], theta: np.ndarray, previous: Supply | None
    ) -> None:
        self.distinct = {id(arms): arms for arms in sets}
        number = {key: s for s, key in enumerate(self.distinct)}
        self.set_of = np.full(len(theta), [number[id(arms)] for arms in sets])
        if isinstance(previous, FixedSupply) and list(previous.distinct) == list(self.distinct):
            self.menu: Listed = previous.menu
        else:
            self.menu = _menu_of(list(self.distinct.values()), theta.shape[1])
        cost = len(self.menu.scores) * (theta.shape[1] + 1) ** 2
        self.longest = max(1, 2**30 // cost)
        self.theta, self.best = theta, np.full(len(theta), np.nan)
        # With many contexts and many arms, a context's best arm is sought only if it arrives.
        self.waits = len(theta) > self.longest
        if not self.waits:
            self._find_best(np.arange(len(theta)))

    def _find_best(self, contexts: np.ndarray) -> None:
        best = np.empty(len(contexts))
        _best_means(self.menu._replace(offered=self.set_of[contexts]), self.theta, contexts, best)
        self.best[contexts] = best

    def stretch(
        self, first_round: int, contexts: np.ndarray, rng: Callable[[], np.random.Generator]
    ) -> tuple[Listed, np.ndarray]:
        contexts = contexts[: self.longest]
        if self.waits:
            self._find_best(np.unique(contexts[np.isnan(self.best[contexts])]))
        return self.menu._replace(offered=self.set_of.take(contexts)), self.best.take(contexts)


class ChangingSupply(Supply):
    """Arm sets that a function draws afresh each round: the lecture's A_t.

    They are laid out in one buffer of ``full`` blocks: enough to spread the cost of starting a
    stretch, but at most 4 MB, so that they are still in the processor's cache when scored.
    """

    def __init__(self, draw: DrawArms, theta: np.ndarray, dims: Sequence[int]) -> None:
        self.draw, self.theta, self.dims = draw, theta, dims
        self.full = 1 + min(200, 2**18 // (WIDTH * theta.shape[1]))
        self.menu = _empty_menu(self.full, 0, 0, theta.shape[1])

    def stretch(
        self, first_round: int, contexts: np.ndarray, rng: Callable[[], np.random.Generator]
    ) -> tuple[Listed, np.ndarray]:
        generator, used = rng(), 0
        for s, context in enumerate(contexts[: self.full].tolist()):
            used += self._add(s, first_round + s, context, generator)
            if used >= self.full:
                break
        best = np.empty(s + 1)
        _best_means(self.menu, self.theta, contexts[: s + 1], best)
        return self.menu, best

    def _add(self, s: int, t: int, context: int, rng: np.random.Generator) -> int:
        """Draw round t's arms as set s, and return the blocks that they fill."""
        arms, dim = self.draw(t, context, rng), self.dims[context]
        is_plain = type(arms) is np.ndarray and arms.dtype == float and arms.flags.carray
        if not (is_plain and arms.shape[1:] == (dim,) and len(arms)):
            arms = checks.arm_set(f"arms({t}, {context}, rng)", arms, dim)
        n_blocks = _blocks_for(arms)
        if n_blocks * WIDTH > len(self.menu.scores):
            larger = _empty_menu(self.full, self.full + n_blocks, n_blocks, self.theta.shape[1])
            self.menu = copy_into(larger, self.menu)
        if not _put(self.menu, s, arms):
            checks.arm_set(f"arms({t}, {context}, rng)", arms, dim)
        return n_blocks


class ImplicitArms(ABC):
    """An arm set too large to list. ``dim`` is the length of its vectors."""

    dim: int

    @abstractmethod
    def supply(self, theta: np.ndarray) -> Supply:
        """The menus for a run whose contexts have the rows of ``theta`` as parameters."""

    @abstractmethod
    def maximise(self, direction: np.ndarray) -> np.ndarray:
        """An arm with the largest inner product with ``direction``."""

    @abstractmethod
    def menu(self, largest: int) -> Any:
        """The menu for a policy whose contexts have at most ``largest`` coordinates."""

    @abstractmethod
    def member(self, name: str, value: Any) -> np.ndarray:
        """``value`` as an array, once it is known to be one of the arms."""

    @functools.cached_property
    def bounds(self) -> np.ndarray:
        """Two rows: the least and the greatest value of each coordinate."""
        axes = list(enumerate(np.eye(self.dim)))
        return np.array([[self.maximise(sign * axis)[j] for j, axis in axes] for sign in (-1, 1)])

    def refuse(self, reason: str) -> NoReturn:
        """Turn away a policy that needs its arms listed."""
        raise ValueError(
            f"{self} cannot be searched, because {reason}. "
            "If the set is small, arms.listed() writes it out."
        )
