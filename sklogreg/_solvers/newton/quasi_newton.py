"""L-BFGS on top of a model of the Hessian: the default method.

The model supplies the columns' scales and correlations, and L-BFGS corrects what is stale or sampled in it.
See Nocedal and Wright, *Numerical Optimization*, chapter 7.
"""

from collections import deque

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from sklogreg._objective import costs
from sklogreg._objective.objective import Objective, Operator, Point
from sklogreg._solvers.newton.diagonal import Diagonal
from sklogreg._solvers.newton.factor import Factor, TooDependent
from sklogreg._solvers.newton.method import SAFETY, NewtonMethod, Step
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import Accuracy, Solver
from sklogreg._types import Floats

#: With only the diagonal, Newton-CG takes over after this many passes, well before the default ``max_iter``.
_MOST_DIAGONAL_PASSES = 700
#: L-BFGS keeps more correction pairs when passes are slow, so that applying them stays under a tenth of an iteration.
#: A pair costs about 2 nanoseconds for each entry of θ, and is allowed for each so many that an iteration takes.
_TIME_PER_PAIR = 20
#: With fewer pairs L-BFGS slows down badly, and more no longer help.
_FEWEST_PAIRS, _MOST_PAIRS = 6, 20


class Corrections:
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


class QuasiNewton(NewtonMethod):
    """L-BFGS, preconditioned by the whole Hessian where that is affordable and otherwise by its diagonal."""

    solver = Solver.QUASI_NEWTON

    def __init__(self, objective: Objective, accuracy: Accuracy, curvature: Curvature) -> None:
        super().__init__(objective, accuracy, curvature)
        affordable = costs.iteration_cost(objective) / (objective.shape[0] * objective.shape[1]) / _TIME_PER_PAIR
        self._memory = Corrections(int(min(max(affordable, _FEWEST_PAIRS), _MOST_PAIRS)))
        self._model: Diagonal | Factor | None = None
        # Far from the minimum Newton steps fall short, and on few rows a pass costs less than the rest of an iteration.
        # With no penalty, though, a longer step can throw rows to where they have no curvature.
        self.tries_longer = bool(objective.penalty) and 2 * objective.rows.cost < costs.iteration_cost(objective)

    def _renew(self, point: Point) -> Diagonal | Factor:
        curvature, plan = self.curvature, self.curvature.affordable_plan(self.objective)
        # The pairs still correct a new sample at much the same point, and any diagonal.
        if plan is not None and (curvature.is_stale(point) or curvature.exact):
            self._memory.pairs.clear()
        self._model = curvature.model = None  # Free the old one first.
        model = Diagonal(self.objective, point) if plan is None else Factor(plan.source, point, plan.n_terms)
        curvature.install(model, plan)
        return model

    def _first_model(self, point: Point) -> Diagonal | Factor:
        """The last run's Hessian under the new penalty, if that is still good, and otherwise a new model."""
        curvature, old = self.curvature, self.curvature.model
        if isinstance(old, Factor) and not old.by_qr:
            plan = curvature.plan = curvature.affordable_plan(self.objective)
            if plan is not None and not curvature.due(self.objective, point):
                model = curvature.model = Factor(plan.source, old.point, plan.n_terms, old.hessian)
                return model
        return self._renew(point)

    def _direction(self, model: Diagonal | Factor, point: Point) -> tuple[Floats, float]:
        """The L-BFGS step, and the fall in J that it predicts."""
        self._model, direction = model, -self._memory.solve(model.solve, point.gradient)
        return direction, -float(np.vdot(point.gradient, direction)) / 2

    def propose(self, point: Point) -> Step | None:
        curvature = self.curvature
        try:
            if self._model is None:
                model = self._first_model(point)
            else:
                model = self._renew(point) if curvature.due(self.objective, point) else self._model
            direction, gap = self._direction(model, point)
            slow = curvature.is_slow(gap) and gap > SAFETY * self.accuracy.wanted * point.loss
            if slow and curvature.due(self.objective, point, slow=True):
                direction, gap = self._direction(model := self._renew(point), point)
        except TooDependent:
            return None
        gradient, allowed, slope = point.gradient, self.allowed_gap(point), -2 * gap
        if isinstance(model, Factor):
            if gap > allowed:
                return Step(direction, slope, gap, hessian=model)
            # L-BFGS's corrections are not trusted to lower the estimate.
            newton = -model.solve(gradient) if self._memory.pairs else direction
            return Step(direction, slope, gap, max(gap, -float(np.vdot(gradient, newton)) / 2), newton, model)

        # A diagonal can hide weak directions, so only the bound from the L2 penalty counts.
        if gap <= allowed and (proved := SAFETY * model.bound(gradient)) <= allowed:
            return Step(direction, slope, gap, proved)
        # With little or no penalty that bound needs more digits than L-BFGS can deliver.
        hopeless = gap <= allowed * (1e-5 if self.objective.penalty.l2 else 1.0)
        return None if hopeless or self.curvature.spent > _MOST_DIAGONAL_PASSES else Step(direction, slope, gap)

    def learn(self, old: Point, new: Point, *, creeping: bool) -> None:
        self._memory.add(old, new)

    def recover(self, point: Point) -> bool:
        if self.curvature.is_fresh(point) and not self._memory.pairs and not self.curvature.improve():
            return False
        self._memory.pairs.clear()
        self.curvature.expire()
        return True
