"""L-BFGS on top of a model of the Hessian: the default method.

The model supplies the columns' scales and correlations, and L-BFGS corrects what is stale or sampled in it.
See Nocedal and Wright, *Numerical Optimization*, chapter 7.
"""

import math
from collections import deque
from collections.abc import Generator

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from sklogreg._objective import Objective, Operator, Point
from sklogreg._solvers import costs
from sklogreg._solvers.line_search import ROUNDING, line_search
from sklogreg._solvers.newton_cg import newton_cg
from sklogreg._solvers.preconditioners import Blocks, Diagonal, Factor, TooDependent
from sklogreg._solvers.protocol import SAFETY, SETTLED, Accuracy, Verdict
from sklogreg._solvers.separation import complete_separation, partial_separation, unfelt_separation
from sklogreg._types import Floats

#: A factor that costs no more passes than this is used from the start.
_CHEAP_FACTOR = 6
#: Factors for each class cut the iterations by only a few times, so they are not worth more passes than this.
_DEAREST_BLOCKS = 30
#: With no factor in reach, Newton-CG takes over after this many iterations: it copes with worse conditioning.
_MOST_DIAGONAL_ITERATIONS = 700
#: A Hessian made before the margins moved by more than this could hide that they are still creeping.
_MOST_DRIFT = 2.0
#: A model is stale once J has fallen by this share since it was made.
_STALE = 0.02


class _Memory:
    """The last few steps and changes of gradient."""

    def __init__(self, size: int) -> None:
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=size)

    def add(self, old: Point, new: Point) -> None:
        step, change = (new.theta - old.theta).ravel(), (new.gradient - old.gradient).ravel()
        curvature = ddot(step, change)
        if curvature > 0:
            self.pairs.append((step, change, curvature))

    def solve(self, model: Operator, g: Floats) -> Floats:
        """The two-loop recursion, with the model rescaled to the latest curvature seen."""
        if not self.pairs:
            return model(g)
        q, shares = g.flatten(), []
        for step, change, curvature in reversed(self.pairs):
            shares.append(ddot(step, q) / curvature)
            daxpy(change, q, g.size, -shares[-1])
        _, change, curvature = self.pairs[-1]
        expected = ddot(change, model(change.reshape(g.shape)).ravel())
        q = model(q.reshape(g.shape)).ravel()
        q *= curvature / expected if expected > 0 else 1.0
        for step, change, curvature in self.pairs:
            daxpy(step, q, g.size, shares.pop() - ddot(change, q) / curvature)
        return q.reshape(g.shape)


class Curvature:
    """The current model of the Hessian, and the decision when to make a fresher or a better one.

    It outlives a run, so that a path of penalties or a stream can start from the last Hessian.
    """

    def __init__(self) -> None:
        self.model: Diagonal | Factor | None = None
        self.plan: costs.Plan | None = None
        self.level = costs.SAMPLE
        #: Passes since the run began, since the level was raised, and since the model was made.
        self.spent = self.spent_on_level = self.age = 0
        #: Whether the last step took more than one try.
        self.cut_short = False

    def restart(self) -> None:
        """Carry on with all the rows after a fit to their sample. Only the last model is worth keeping."""
        self.level, self.spent, self.spent_on_level = costs.SAMPLE, 0, 0

    def spend(self, passes: int) -> None:
        self.spent, self.spent_on_level = self.spent + passes, self.spent_on_level + passes
        self.age, self.cut_short = self.age + passes, passes > 1

    def _affordable(self, objective: Objective) -> tuple[costs.Plan | None, bool]:
        """The plan for the best model that has been paid for, if any, and whether it is class by class."""
        n_columns, width = len(objective.columns), objective.shape[1]
        if (n_columns + 1) * width <= costs.LARGEST_FACTOR:
            plan = costs.plan(objective, self.level, n_columns)
            if isinstance(self.model, Factor) or plan.cost <= max(_CHEAP_FACTOR, 3 * self.spent):
                return plan, False
        if width > 1 and (n_columns + 1) ** 2 * width <= 2 * costs.LARGEST_FACTOR**2 and objective.past is None:
            plan = costs.plan(objective, min(self.level, costs.ALL_ROWS), n_columns, by_class=True)
            if plan.cost <= min(self.spent, _DEAREST_BLOCKS):
                return plan, True
        return None, False

    def rebuild(self, objective: Objective, point: Point) -> Diagonal | Factor:
        self.plan, by_class = self._affordable(objective)
        self.model = None
        if self.plan is None:
            self.model = Diagonal(objective, point)
        elif by_class:
            self.model = Blocks(objective, point, self.plan.source, self.plan.n_terms)
        else:
            self.model = Factor(self.plan.source, point, self.plan.n_terms)
        self.age = 0
        return self.model

    def resume(self, objective: Objective, point: Point) -> Diagonal | Factor:
        """The first model of a run: the last run's Hessian under the new penalty, if there is one."""
        if not isinstance(self.model, Factor) or self.model.by_qr:
            return self.rebuild(objective, point)
        self.plan, self.spent_on_level = self._affordable(objective)[0], 0
        assert self.plan is not None
        self.model = Factor(self.plan.source, self.model.point, self.plan.n_terms, self.model.hessian)
        return self.model

    def improve(self, level: int | None = None) -> bool:
        """Take more of the Hessian's terms from now on. Return False if all are taken already."""
        if self.plan is None or self.plan.exact or self.level == costs.EXACT:
            return False
        self.level, self.spent_on_level = self.level + 1 if level is None else level, 0
        return True

    def due(self, objective: Objective, point: Point, slow: bool) -> bool:
        """Whether a new model would be worth its cost."""
        assert self.model is not None
        stale = self.model.point.loss > (1 + _STALE) * point.loss
        if self.plan is None:
            # The diagonal changes less and less, so it is renewed at doubling intervals.
            wait = 2 if objective.rows.sparse else 12
            return (stale and self.age > max(self.spent / 2, wait)) or self._affordable(objective)[0] is not None
        cost = self.plan.cost * (6 if isinstance(self.model, Factor) and self.model.by_qr else 1)
        if not (stale or slow) or self.age < cost / 3 - 0.5:
            return False
        if not stale and isinstance(self.model, Factor) and not self.plan.exact:
            if self.spent_on_level > 8 + 3 * costs.plan(objective, self.level + 1, len(objective.columns)).cost:
                return self.improve()
            return self.age > cost / 2 + 1
        return stale or self.age >= cost / 2


def _confirm(objective: Objective, point: Point, model: Factor, allowed: float) -> tuple[str, Floats]:
    """Put a small estimate of the gap to the test. Return what is wrong with it, and the Newton step."""
    step = -model.solve(point.gradient)
    fall = -float(np.vdot(point.gradient, step)) / 2
    if fall > allowed:
        return "early", step
    if model.point.theta is not point.theta:
        # When margins move by δ, no curvature shrinks by more than e^δ.
        room = math.log(allowed / fall) if fall > 0 else math.inf
        if model.source.movement(point.theta, model.point.theta - point.theta, min(room, _MOST_DRIFT)) > min(room, 1.0):
            return "stale", step
    # A direction with no curvature must be one that no row feels, in the sample or out of it.
    if model.singular and objective.movement(point.theta, model.blind_spot(), math.inf) > 1e-3:
        return "blind", step
    return "creeping" if model.source.movement(point.theta, step, SETTLED) > SETTLED else "", step


def quasi_newton(
    objective: Objective, point: Point, accuracy: Accuracy, curvature: Curvature
) -> Generator[Point, None, Verdict]:
    """Yield each new point until the gap is small enough."""
    size = math.prod(objective.shape)
    # Each remembered pair costs four sweeps over θ. Together they should cost less than a pass.
    memory = _Memory(int(min(max(objective.rows.cost / size / 3, 6), 20)))
    confirmed, creeping, flat, last_fall = False, False, 0, math.inf
    try:
        model = curvature.resume(objective, point)
        while True:
            if separated := complete_separation(objective, point):
                return separated
            step = -memory.solve(model.solve, point.gradient)
            fall = -float(np.vdot(point.gradient, step)) / 2
            allowed, fresh = SAFETY * accuracy.required * point.loss, model.point.theta is point.theta
            renew = False

            if isinstance(model, Factor):
                if model.misses(point.gradient) and curvature.improve():
                    renew = True
                elif not confirmed and fall <= allowed:
                    fault, newton = _confirm(objective, point, model, allowed)
                    if fault == "blind" and not curvature.improve(costs.EXACT):
                        if not objective.l2:
                            return unfelt_separation(objective, model.blind_spot())
                        fault = ""
                    confirmed, creeping = not fault, fault == "creeping"
                    renew = fault in ("stale", "blind") or (creeping and (curvature.improve(costs.EXACT) or not fresh))
                    if creeping and not renew and (separated := partial_separation(objective, point, newton)):
                        return separated
            elif not confirmed and fall <= allowed:
                confirmed = model.bound(point.gradient) <= accuracy.required * point.loss
                if not confirmed and (fall < 1e-5 * allowed or not objective.l2):
                    break
            if confirmed and (fall <= SAFETY * accuracy.wanted * point.loss or flat >= 3):
                return Verdict("optimum")
            if not isinstance(model, Factor) and curvature.spent > _MOST_DIAGONAL_ITERATIONS:
                break

            if not renew and not fresh:
                renew = creeping or curvature.due(objective, point, slow=fall > 0.1 * last_fall)
            if not renew:
                new, passes = line_search(objective, point, step, -2 * fall, extend=creeping)
                curvature.spend(passes)
                if new is not None and (flat < 10 or creeping):
                    if passes > 3 and fresh and curvature.level == costs.SAMPLE:
                        curvature.improve()
                    flat = flat + 1 if point.loss - new.loss <= ROUNDING * new.loss else 0
                    memory.add(point, new)
                    point, last_fall = new, fall
                    yield point
                    continue
                if confirmed:
                    return Verdict("optimum")
                if creeping and not objective.l2:
                    return Verdict("separation")
                if fresh and not memory.pairs and not curvature.improve():
                    break
                flat = 0
                memory.pairs.clear()
            moved = model.point.loss > (1 + _STALE) * point.loss
            model = curvature.rebuild(objective, point)
            if isinstance(model, Factor) and (moved or creeping or curvature.plan.exact):  # type: ignore[union-attr]
                memory.pairs.clear()
    except TooDependent:
        pass
    memory.pairs.clear()
    return (yield from newton_cg(objective, point, accuracy))
