"""The online agent: a policy's state behind checked ``select``, ``scores`` and ``update``."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from plinucb import checks, draws, online, ridge
from plinucb.compiled import is_compiled
from plinucb.layout import Layout, check_size
from plinucb.menus import ImplicitArms
from plinucb.pinned import Pinned

if TYPE_CHECKING:
    from plinucb.policies.base import Policy


def _writable(value: Any) -> Any:
    """``value`` with copies of its read-only arrays, which is how joblib sends large ones."""
    if hasattr(value, "_make"):
        return value._make(map(_writable, value))
    is_read_only = isinstance(value, np.ndarray) and not value.flags.writeable
    return np.array(value) if is_read_only else value


def _refuse(*given: Any) -> int:
    """Stands for a kernel that is not bound yet."""
    return online.REFUSED


class Agent:
    """A policy at work. Get one from ``policy.start(...)``.

    Bad input raises ``ValueError`` or ``TypeError`` and leaves the agent as it was.

    Attributes:
        policy: the settings.
        state: what the agent has learned.
        metadata: a dict for plain data of your own, such as the contexts' names. It is saved too.
    """

    def __init__(self, policy: Policy, layout: Layout) -> None:
        self.policy, self.layout = policy, layout
        self.state = policy.initial_state(layout)
        self.random = draws.stream(layout.seed)
        self.metadata: dict[str, Any] = {}
        self._prepare()

    def _prepare(self) -> None:
        """Set up everything that is not worth saving."""
        self._dims = {i: dim for i, dim in enumerate(self.layout.dims.tolist()) if dim}
        self._desk = online.new_desk(1, self.layout.dim)
        self._bound: Any = None
        self._grows = self.policy.grows
        self._pick = online.pick if is_compiled(self.state) else online.pick.py_func

    def _kit(self) -> tuple[Any, ...]:
        return self.state, self.layout.dims, self._desk, self.random

    def _bind(self, function: Any) -> Any:
        """``online.choose`` or ``online.learn`` for the present state, which is pinned if new."""
        if self._bound is not self.state:
            self._choose = self._learn = _refuse
            self._pinned, self._bound = Pinned(self._kit()), self.state
        return self._pinned.bind(function)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update({name: _writable(value) for name, value in saved.items()})
        self._prepare()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.policy}, n_contexts={self.n_contexts})"

    @property
    def n_contexts(self) -> int:
        """How many contexts there are now."""
        return len(self._dims)

    def _dim_of(self, context: int) -> int:
        return self._dims[checks.integer("context", context, 0, self.n_contexts - 1)]

    def select(self, context: int, arms: Any) -> Any:
        """The row of ``arms`` to pull; on an implicit set, the arm itself. Ties break at random."""
        # The usual call goes straight to compiled code. Any other is checked and converted first.
        if self._bound is self.state and (choice := self._choose(context, arms)) >= 0:
            return choice
        if not isinstance(arms, ImplicitArms):
            return self._checked_choice(context, arms)
        if arms.dim != self._dim_of(context):
            raise ValueError(f"arms must have dimension {self._dim_of(context)}, not {arms.dim}")
        self.policy.prepare_search(self.state, arms)
        arm = np.empty(arms.dim)
        self._pick(self.state, int(context), arms.menu(len(self._desk.padded)), self.random, arm)
        return arm

    def _checked_choice(self, context: int, arms: Any) -> int:
        arms = checks.arm_set("arms", arms, self._dim_of(context))
        if len(arms) > len(self._desk.arms):
            self._desk, self._bound = online.new_desk(len(arms), self.layout.dim), None
        self._choose = self._bind(online.choose)
        return self._choose(int(context), arms)

    def scores(self, context: int, arms: Any) -> np.ndarray:
        """Each arm's index, which the next ``select`` would maximise. It changes nothing."""
        if isinstance(arms, ImplicitArms):
            raise TypeError(f"arms must be listed to be scored, and {arms} is an implicit set")
        before = self.random.copy()
        try:
            self._checked_choice(context, arms)
        finally:
            self.random[:] = before
        return self._desk.scores[: self._desk.size[0]].copy()

    def update(self, context: int, arm: Any, reward: float) -> None:
        """Learn from one pull. It may be of any arm, and may come late or out of order."""
        if self._grows:
            is_pinned = self._bound is self.state
            self.state = self.policy.reserve(self.state, 1)
            if is_pinned:  # even the same state may have moved an array
                self._pinned.renew(self._kit())
                self._bound = self.state
        if self._bound is self.state and self._learn(context, arm, reward) >= 0:
            return
        arm = self._checked_arm("arm", context, arm)
        self._learn = self._bind(online.learn)
        self._learn(int(context), arm, checks.number("reward", reward))

    def _checked_arm(self, name: str, context: int, arm: Any) -> np.ndarray:
        return checks.vector(name, arm, self._dim_of(context))

    def update_batch(self, contexts: Any, arms: Any, rewards: Any) -> None:
        """Learn from several pulls, in order. If any of them is bad, none is learned."""
        rewards = checks.array("rewards", rewards, 1).tolist()
        for name, values in (("contexts", contexts), ("arms", arms)):
            if not hasattr(values, "__len__") or len(values) != len(rewards):
                raise ValueError(f"{name} must have one entry for each of {len(rewards)} rewards")
        if not rewards:
            return
        contexts = contexts.tolist() if hasattr(contexts, "tolist") else contexts
        last = self.n_contexts - 1
        contexts = [checks.integer(f"contexts[{t}]", i, 0, last) for t, i in enumerate(contexts)]
        dims = {self._dims[context] for context in contexts}
        if len(dims) == 1:
            rows: Any = checks.arm_set("arms", arms, dims.pop())
        else:
            pulls = enumerate(zip(contexts, arms, strict=True))
            rows = [self._checked_arm(f"arms[{t}]", context, arm) for t, (context, arm) in pulls]
        for context, arm, reward in zip(contexts, rows, rewards, strict=True):
            self.update(context, arm, reward)

    def add_context(self, dim: int | None = None) -> int:
        """Make room for a new context, and return its number.

        Its dimension is by default the largest so far, and may not be larger.
        """
        old, context = self.layout, self.n_contexts
        largest = len(self._desk.padded)
        dim = checks.integer("dim", largest if dim is None else dim, max(old.n_global, 1), largest)
        check_size(context + 1, largest)
        self._bound = None
        if context == old.n_contexts:
            extra = [0] * context if self.policy.allows_spare_contexts else [dim]
            layout = old._replace(dims=np.r_[old.dims, extra])
            self.state, self.layout = self.policy.grow(self.state, layout), layout
        if self.policy.allows_spare_contexts:
            self.policy.admit(self.state, context, dim)
        self._dims[context] = self.layout.dims[context] = dim
        return context

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent as JSON, atomically. ``plinucb.load`` continues from it exactly."""
        from plinucb.storage import save

        save(self, path)

    def _moments(self, context: int) -> tuple[np.ndarray, np.ndarray]:
        size = self._dim_of(context) + 1
        return ridge.moments(self.policy.factor(self.state, context)[:size, :size])

    def estimate(self, context: int) -> np.ndarray:
        """The current estimate of a context's whole parameter."""
        return self._moments(context)[0]

    def covariance(self, context: int) -> np.ndarray:
        """The estimate's V^-1: its covariance in units of the noise variance."""
        return self._moments(context)[1]
