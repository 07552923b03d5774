"""One run: several policies through the loop, on the same random draws."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from plinucb.compiled import is_compiled, kernel
from plinucb.layout import Layout
from plinucb.loop import HandedOver, PlainAgent, Stretch, interact
from plinucb.menus import LONGEST_STRETCH, ImplicitArms, Supply
from plinucb.policies.base import Policy
from plinucb.problems import Problem

POLICY, NOISE, ARRIVALS, ARMS = range(4)


@kernel
def _tally(
    rounds: Stretch, done: int, total: float, marks: np.ndarray, curve: np.ndarray, by: np.ndarray
) -> float:
    """Add a stretch's regrets to each context's sum and to the curve, and return the new total."""
    point = int(done / marks[-1] * (len(marks) - 1))  # the marks are evenly spaced
    while marks[point] <= done:
        point += 1
    for t in range(len(rounds.contexts)):
        total += rounds.regrets[t]
        by[rounds.contexts[t]] += rounds.regrets[t]
        if done + t + 1 == marks[point]:
            curve[point] = total
            point += 1
    return total


class Player:
    """One policy's progress through one run."""

    def __init__(
        self, policy: Any, problem: Problem, layout: Layout, random: np.ndarray, n_points: int
    ) -> None:
        self.policy = policy if isinstance(policy, Policy) else None
        self.state = (
            policy.state_for(problem, layout) if self.policy else PlainAgent(policy, layout)
        )
        self.loop = interact if is_compiled(self.state) else interact.py_func
        self.random = random.copy()
        self.total = 0.0
        self.curve, self.by_context = np.zeros(n_points), np.zeros(layout.n_contexts)
        self.history: list[np.ndarray] = []
        self.menu: Any = None

    def meet(self, arms: ImplicitArms) -> None:
        """Prepare to play on an implicit set."""
        if self.policy:
            self.policy.prepare_search(self.state, arms)
        else:
            self.menu = HandedOver(arms)


class Outcome(NamedTuple):
    """One policy's run. ``history`` has a row [context, reward, regret, *arm] for each round."""

    curve: np.ndarray
    by_context: np.ndarray
    details: dict[str, float]
    history: np.ndarray | None


class Plan(NamedTuple):
    """What all runs of a call share. ``marks`` are the rounds at which regret is recorded."""

    policies: Mapping[str, Any]
    marks: np.ndarray
    seed: int
    keep_history: bool


class Task(NamedTuple):
    """Some repetitions of the problem that has this number in the call's list."""

    problem: Problem
    number: int
    repetitions: range


class Streams(dict[int, np.random.Generator]):
    """A run's generator for each purpose, made when it is first needed."""

    def __init__(self, seed: int, key: tuple[int, int]) -> None:
        self.seed, self.key = seed, key

    def seeds(self, purpose: int) -> np.random.SeedSequence:
        """What seeds that purpose in this run, and nothing else."""
        return np.random.SeedSequence(self.seed, spawn_key=(*self.key, purpose))

    def __missing__(self, purpose: int) -> np.random.Generator:
        self[purpose] = np.random.Generator(np.random.PCG64(self.seeds(purpose)))
        return self[purpose]


class Pace:
    """How many rounds to run before Python next looks for Ctrl-C. No result depends on it."""

    def __init__(self) -> None:
        self.rounds, self.since = 2, time.perf_counter()

    def note(self, rounds: int) -> None:
        """Aim the next stretch at a fifth of a second, given that the last had so many rounds."""
        elapsed = (now := time.perf_counter()) - self.since + 1e-9
        self.rounds = int(min(1 + 0.2 * rounds / elapsed, 16 * self.rounds, LONGEST_STRETCH))
        self.since = now


def run_all(plan: Plan, tasks: Iterable[Task]) -> Iterator[list[Outcome]]:
    """Each run's outcomes, one for each policy."""
    pace, supply = Pace(), None
    for problem, number, repetitions in tasks:
        supply = problem.supply(supply)
        for repetition in repetitions:
            yield _run(plan, problem, supply, (number, repetition), pace)


def _run(
    plan: Plan, problem: Problem, supply: Supply, key: tuple[int, int], pace: Pace
) -> list[Outcome]:
    """Run each policy on the same contexts, arms and noise, which the seed and ``key`` decide."""
    policies, marks, seed, keep_history = plan

    rng = Streams(seed, key)
    random, policy_seed = rng.seeds(POLICY).generate_state(2, np.uint64).reshape(2, 1)
    layout = problem.layout(int(policy_seed[0]))
    players = [Player(policy, problem, layout, random, len(marks)) for policy in policies.values()]
    if isinstance(problem.arms, ImplicitArms):
        for player in players:
            player.meet(problem.arms)
    theta, horizon, done = problem.theta.copy(), int(marks[-1]), 0

    while done < horizon:
        contexts = problem.draw_contexts(
            done, min(horizon - done, LONGEST_STRETCH), lambda: rng[ARRIVALS]
        )
        while len(contexts):
            menu, best = supply.stretch(done, contexts[: pace.rounds], lambda: rng[ARMS])
            n = len(best)
            noise = problem.draw_noise(n, rng[NOISE])
            arms = np.empty((n if keep_history else 1, theta.shape[1]))
            rounds = Stretch(contexts[:n], noise, best, arms, np.empty(n), np.empty(n))
            for player in players:
                if player.policy:
                    player.state = player.policy.reserve(player.state, n)
                offered = player.menu or supply.fresh(menu)
                player.loop(player.state, offered, theta, player.random, rounds)
                player.total = _tally(
                    rounds, done, player.total, marks, player.curve, player.by_context
                )
                if keep_history:
                    columns = rounds.contexts, rounds.rewards, rounds.regrets, arms
                    player.history.append(np.column_stack(columns))
            contexts, done = contexts[n:], done + n
            pace.note(n)

    return [
        Outcome(
            player.curve,
            player.by_context,
            player.policy.report(player.state, problem) if player.policy else {},
            np.vstack(player.history) if keep_history else None,
        )
        for player in players
    ]
