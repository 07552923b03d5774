"""Many paired runs, on one worker or several."""

import os
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from plinucb import checks
from plinucb.layout import check_size
from plinucb.policies.base import Policy
from plinucb.problems import Problem
from plinucb.results import Results
from plinucb.runs import Plan, Task, run_all

LARGEST_RESULT = 4e9
"""The most bytes that the results of one call may take."""
MOST_ROUNDS = 1e12
"""The most rounds in one call, over all runs and policies: about a day on one core."""
ROUNDS_PER_JOB = 2_000_000


def simulate(
    problem: Problem | Sequence[Problem],
    policies: Mapping[str, Any],
    horizon: int = 5000,
    repetitions: int = 10,
    seed: int = 0,
    workers: int = 1,
    *,
    checkpoints: int | None = None,
    keep_history: bool = False,
    progress: bool | None = None,
) -> Results:
    """Run every policy on every problem, ``repetitions`` times.

    Within a run all policies meet the same contexts, arms and noise. A run depends only on the
    seed, the problem's place in the list and the repetition's number.

    Args:
        problem: a problem, or a list of them.
        policies: labels and policies. A policy of your own needs only a method
            ``start(n_contexts, dim, n_global, seed)`` that returns an object with ``select`` and
            ``update``.
        horizon: T, the rounds in a run.
        repetitions: the runs on each problem.
        seed: any integer from 0 up.
        workers: the number of joblib workers, or -1 for all. Results do not depend on it.
        checkpoints: at how many evenly spaced rounds to record the regret. The default is 200,
            or as few as 20 where the curves would pass 160 MB.
        keep_history: record every round, for ``Results.history``.
        progress: show a bar after two seconds. The default does so unless the environment
            variable ``TQDM_DISABLE`` is set.
    """
    problems = _checked_problems(problem)
    policies = checked_policies(policies)
    horizon = checks.integer("horizon", horizon, 1)
    repetitions = checks.integer("repetitions", repetitions, 1)
    seed = checks.integer("seed", seed)
    if (workers := checks.integer("workers", workers, -1)) == 0:
        raise ValueError("workers must be at least 1, or -1 for all cores, not 0")
    if progress is None:
        progress = not os.environ.get("TQDM_DISABLE")
    hidden = not checks.flag("progress", progress)
    n_runs = len(problems) * repetitions
    if checkpoints is None:
        checkpoints = min(max(20_000_000 // (n_runs * len(policies)), 20), 200)
    n_points = min(checks.integer("checkpoints", checkpoints, 1), horizon)
    _check_fits(problems, n_runs * len(policies), horizon, n_points, keep_history)
    _try_largest(problems, policies)

    points, (step, rest) = np.arange(1, n_points + 1), divmod(horizon, n_points)
    marks = points * step - (-points * rest // n_points)  # points * horizon could overflow
    n_contexts = max(problem.n_contexts for problem in problems)
    results = Results.empty(list(policies), len(problems), repetitions, marks, n_contexts)
    plan = Plan(policies, marks, seed, keep_history)
    with tqdm(total=n_runs, unit="run", delay=2, leave=False, disable=hidden) as bar:
        if workers == 1:
            for run, outcomes in enumerate(run_all(plan, _tasks(problems, repetitions, 0, n_runs))):
                results.record(run, outcomes)
                bar.update()
        else:
            for start, part in _in_parts(plan, problems, repetitions, workers):
                results.paste(start, part)
                bar.update(part.n_runs)
    return results


def _tasks(problems: list[Problem], repetitions: int, start: int, stop: int) -> Iterator[Task]:
    """The runs numbered from ``start`` up to ``stop``, grouped by problem."""
    for number in range(start // repetitions, min(-(-stop // repetitions), len(problems))):
        first = number * repetitions
        wanted = range(repetitions)[max(start - first, 0) : stop - first]
        yield Task(problems[number], number, wanted)


def _in_parts(
    plan: Plan, problems: list[Problem], repetitions: int, workers: int
) -> Iterator[tuple[int, Results]]:
    """The workers' results in order, each with the number of its first run."""
    import joblib

    # A job should be worth sending, and every worker should get several.
    n_runs, cost = len(problems) * repetitions, (int(plan.marks[-1]) + 1000) * len(plan.policies)
    size = max(1, min(ROUNDS_PER_JOB // cost, n_runs // (8 * joblib.effective_n_jobs(workers))))
    starts = range(0, n_runs, size)
    jobs = (
        joblib.delayed(_run_job)(plan, list(_tasks(problems, repetitions, start, start + size)))
        for start in starts
    )
    parallel = joblib.Parallel(n_jobs=workers, return_as="generator", batch_size=1)
    return zip(starts, parallel(jobs), strict=True)


def _run_job(plan: Plan, tasks: list[Task]) -> Results:
    """A job's runs in a few large arrays, which travel faster than many small ones."""
    n_runs = sum(len(task.repetitions) for task in tasks)
    n_contexts = max(task.problem.n_contexts for task in tasks)
    part = Results.empty(list(plan.policies), 1, n_runs, plan.marks, n_contexts)
    for run, outcomes in enumerate(run_all(plan, tasks)):
        part.record(run, outcomes)
    return part


def _checked_problems(value: Any) -> list[Problem]:
    problems = list(value) if isinstance(value, Sequence) else [value]
    if not problems or not all(isinstance(problem, Problem) for problem in problems):
        raise TypeError(f"problem must be a Problem or a list of them, not {reprlib.repr(value)}")
    return problems


def checked_policies(value: Any) -> dict[str, Any]:
    """``value`` as a dict of labels and policies."""
    if not isinstance(value, Mapping) or not value:
        raise TypeError(f"policies must be a dict of labels and policies, not {value!r}")
    for label, policy in value.items():
        if not isinstance(label, str):
            raise TypeError(f"policies must have strings as labels, not {label!r}")
        if isinstance(policy, type) or not callable(getattr(policy, "start", None)):
            raise TypeError(
                f"policies[{label!r}] must be a policy such as pl.IndLinUCB(), not {policy!r}"
            )
    return dict(value)


def _check_fits(
    problems: list[Problem], n_curves: int, horizon: int, n_points: int, keep_history: bool
) -> None:
    for problem in problems:
        check_size(*problem.theta.shape)
    n_contexts, dim = np.max([problem.theta.shape for problem in problems], axis=0).tolist()
    history = horizon * (dim + 3) if checks.flag("keep_history", keep_history) else 0
    size = 8 * n_curves * (n_points + n_contexts + 4 + history)
    if size > LARGEST_RESULT:
        raise ValueError(
            f"the results would take {size / 1e9:,.1f} GB, and the limit is "
            f"{LARGEST_RESULT / 1e9:g} GB: lower repetitions or checkpoints"
            + (", or leave keep_history off" if keep_history else "")
        )
    if n_curves * horizon > MOST_ROUNDS:
        raise ValueError(
            f"horizon={horizon:,} over {n_curves:,} runs is more than the limit of "
            f"{MOST_ROUNDS:g} rounds in one call"
        )


def _try_largest(problems: list[Problem], policies: dict[str, Any]) -> None:
    """Let a policy refuse a problem that is too large for it now, not when its turn comes."""
    n, dim = np.array([problem.theta.shape for problem in problems]).T
    for number in {size.argmax() for size in (n, dim, n * dim, n * (dim + 1) ** 2)} - {0}:
        for policy in policies.values():
            if isinstance(policy, Policy):
                policy.state_for(problems[number], problems[number].layout(0))
