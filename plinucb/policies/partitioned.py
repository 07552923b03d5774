"""P-LinUCB (Algorithms 5.1 and 5.3)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from plinucb import checks, ridge
from plinucb.agent import Agent
from plinucb.compiled import compiled, kernel
from plinucb.layout import Layout
from plinucb.menus import ImplicitArms
from plinucb.offer import Offer
from plinucb.policies.base import RidgePolicy
from plinucb.policies.certified import CertifiedSplit, meet_box, new_certificate
from plinucb.policies.criteria import Criterion, Evidence, MovingMape, PlainCriterion
from plinucb.policies.joint import JointLinUCB
from plinucb.policies.linucb import IndLinUCB, LinUCBState
from plinucb.policies.pooled import PooledState, Unasked, heeds_rivals
from plinucb.policies.refresh import Refresh, new_shared_part
from plinucb.policies.subarm import LEADER, SPLIT_ROUND, UPDATES, force_remaining, hold_to
from plinucb.problems import Problem
from plinucb.radius import radius_of


@kernel
def split(leader: np.ndarray, arm: np.ndarray, frozen: np.ndarray, subarm: np.ndarray) -> None:
    """Algorithm 5.3: freeze the leader's global estimate, and the global part of its last arm.

    ``frozen`` becomes a factor that is certain of that estimate. No context needs a refit: its
    local rows already give the ridge fit to the rewards less any global part.
    """
    ridge.solve(leader, frozen[1:, 0], 0)
    for j in range(len(subarm)):
        subarm[j] = arm[j]


@compiled
class PartitionedState(NamedTuple):
    """IND-LinUCB's models, the criterion's state, and what the split froze."""

    models: LinUCBState
    criterion: Any
    frozen: np.ndarray
    subarm: np.ndarray
    marks: np.ndarray

    def score(self, context: int, offer: Offer) -> None:
        """Line 13 before the split. After it, lines 7 and 8: optimism in the local part alone."""
        models, k = self.models, len(self.subarm)
        if self.marks[SPLIT_ROUND] < 0:
            models.score(context, offer)
            return
        own, count, dim = models.factors[context], models.counts[context], models.dims[context]
        alpha = radius_of(models.terms, own, count, dim, k)
        ridge.upper_bounds(own, self.frozen, k, alpha, offer)
        hold_to(offer, self.subarm, self.marks[SPLIT_ROUND] + 1)
        if models.opening_pulls and count < dim - k:
            force_remaining(offer, count)

    def ellipsoid(self, context: int) -> ridge.Ellipsoid:
        """The confidence set behind ``score``, for arms that are not listed."""
        if self.marks[SPLIT_ROUND] < 0:
            return self.models.ellipsoid(context)
        return self.models.given(context, self.frozen, self.subarm)

    def learn(self, context: int, arm: np.ndarray, reward: float) -> None:
        """Update the context's model. Until the split, ask the criterion (lines 16 to 20)."""
        models, marks = self.models, self.marks
        error = models.learn(context, arm, reward)
        if marks[SPLIT_ROUND] < 0 and self.criterion.fires(models, context, reward, error):
            split(models.factors[context], arm, self.frozen, self.subarm)
            marks[SPLIT_ROUND], marks[LEADER] = marks[UPDATES], context
        marks[UPDATES] += 1


def _thesis(state: PartitionedState | PooledState) -> PartitionedState:
    return state.thesis if isinstance(state, PooledState) else state


class PartitionedAgent(Agent):
    """P-LinUCB online. Each of these properties is None until the split."""

    @property
    def split_round(self) -> int | None:
        """The update that caused the split, counting from 0."""
        update = int(_thesis(self.state).marks[SPLIT_ROUND])
        return update if update >= 0 else None

    @property
    def leader(self) -> int | None:
        """The context that caused the split."""
        return None if self.split_round is None else int(_thesis(self.state).marks[LEADER])

    @property
    def subarm(self) -> np.ndarray | None:
        """The shared global sub-arm. With ``refresh``, each update's arm replaces it."""
        refreshes = isinstance(self.state, PooledState) and self.state.refreshes
        holder = self.state.shared if refreshes else _thesis(self.state)
        return None if self.split_round is None else holder.subarm.copy()

    def scores(self, context: int, arms: Any) -> np.ndarray:
        """Each arm's index, which the next ``select`` would maximise. It changes nothing."""
        if not isinstance(self.state, PooledState):
            return super().scores(context, arms)
        # A certificate records the sub-arms that it is shown, and must not keep these.
        arrays = self.state.thesis.marks, *self.state.certificate[:4]
        before = [array.copy() for array in arrays]
        scores = super().scores(context, arms)
        for array, values in zip(arrays, before, strict=True):
            array[:] = values
        self._desk.size[0] = 0
        return scores


@dataclass(frozen=True, kw_only=True)
class PLinUCB(RidgePolicy):
    """P-LinUCB (Algorithm 5.1): IND-LinUCB until one context predicts well, then local learning.

    At the split, every context takes over that leader's global estimate and global sub-arm.
    From then on an arm scores minus infinity if its local part is also on offer with the shared
    sub-arm.

    Args:
        threshold: epsilon, the moving MAPE at or below which a context splits.
        window: w, the number of a context's errors in the moving MAPE.
        criterion: replaces the MAPE: a :class:`CertifiedSplit`, a :class:`Criterion`, or a
            function from :class:`Evidence` to a bool.
        refresh: after the split, keep the global estimate up to date from all contexts, and
            choose the shared sub-arm optimistically in each round. No arm is then ruled out,
            and there are no more opening pulls. A :class:`Refresh` selects a variant.
        radius: a number or a :class:`LogDetRadius`.
        ridge: the penalty lambda.
        opening_pulls: a context with n updates, fewer than the dimensions that it is learning,
            pulls (sub-)arm number n.
    """

    threshold: float = MovingMape.threshold
    window: int = MovingMape.window
    criterion: CertifiedSplit | Criterion | Callable[[Evidence], bool] | None = None
    refresh: bool | Refresh = False
    opening_pulls: bool = False
    agent_class: ClassVar[type[Agent]] = PartitionedAgent
    allows_spare_contexts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.flag("opening_pulls", self.opening_pulls)
        if not isinstance(self.refresh, Refresh):
            checks.flag("refresh", self.refresh)
        mape = MovingMape(self.threshold, self.window)
        if self.criterion is None:
            return
        is_function = callable(self.criterion) and not isinstance(self.criterion, type)
        if not (is_function or isinstance(self.criterion, CertifiedSplit | Criterion)):
            raise TypeError(
                "criterion must be a CertifiedSplit, a Criterion or a function, "
                f"not {self.criterion!r}"
            )
        if mape != MovingMape():
            raise ValueError(
                f"threshold={self.threshold} and window={self.window} set the moving MAPE, "
                "which criterion replaces: give one or the other"
            )

    @functools.cached_property
    def _unsplit(self) -> IndLinUCB:
        return IndLinUCB(radius=self.radius, ridge=self.ridge, opening_pulls=self.opening_pulls)

    def _joint(self) -> JointLinUCB:
        return JointLinUCB(radius=self.radius, ridge=self.ridge)

    def _criterion_state(self, layout: Layout) -> Any:
        rule = self.criterion or MovingMape(self.threshold, self.window)
        if isinstance(rule, Criterion):
            return rule.initial_state(layout)
        return Unasked() if isinstance(rule, CertifiedSplit) else PlainCriterion(rule, layout)

    def initial_state(self, layout: Layout) -> PartitionedState | PooledState:
        k = layout.n_global
        thesis = PartitionedState(
            self._unsplit.initial_state(layout),
            self._criterion_state(layout),
            np.zeros((k + 1, k + 1)),
            np.zeros(k),
            np.array([0, -1, -1]),
        )
        certified = self.criterion if isinstance(self.criterion, CertifiedSplit) else None
        if not (certified or self.refresh):
            return thesis
        refresh = self.refresh if isinstance(self.refresh, Refresh) else Refresh()
        return PooledState(
            thesis,
            self._joint().initial_state(layout),
            new_certificate(certified, k),
            new_shared_part(refresh, k),
            bool(self.refresh),
        )

    def admit(self, state: Any, context: int, dim: int) -> None:
        super().admit(_thesis(state).models, context, dim)
        if isinstance(state, PooledState):
            self._joint().admit(state.joint, context, dim)

    def prepare_search(self, state: Any, arms: ImplicitArms) -> None:
        if self.opening_pulls:
            self._unsplit.prepare_search(state, arms)
        if isinstance(state, PooledState):
            known, marks = state.certificate, state.thesis.marks
            if heeds_rivals(known, state.refreshes, marks) and meet_box(known, arms.bounds):
                marks[SPLIT_ROUND] = -1

    def factor(self, state: Any, context: int) -> np.ndarray:
        thesis = _thesis(state)
        own = thesis.models.factors[context]
        if thesis.marks[SPLIT_ROUND] < 0:
            return own
        return ridge.combine(own, state.shared.factor if self.refresh else thesis.frozen)

    def report(self, state: Any, problem: Problem) -> dict[str, float]:
        state = _thesis(state)
        if state.marks[SPLIT_ROUND] < 0:
            return dict.fromkeys(("split_round", "leader", "split_right"), np.nan)
        gap = problem.subarm_gap(state.marks[LEADER], state.subarm)
        rounding = 1e-12 * np.abs(problem.theta_global * state.subarm).sum()
        return {
            "split_round": state.marks[SPLIT_ROUND],
            "leader": state.marks[LEADER],
            "split_right": np.nan if np.isnan(gap) else gap <= rounding,
        }
