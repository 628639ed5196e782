"""Minimising a chunk's loss plus the quadratic that stands for the rows before it."""

from dataclasses import dataclass

import numpy as np

from sklogreg._objective import costs
from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.l1.lasso import Hessian, solve_lasso
from sklogreg._solvers.newton.diagonal import balance
from sklogreg._solvers.newton.factor import NO_STEP, ridged_factor, substitute
from sklogreg._solvers.newton.line_search import tight_search
from sklogreg._solvers.newton.quasi_newton import Corrections
from sklogreg._types import Floats

#: Steps end once the next would gain under this many nats, or this many for each coefficient if that is more. The
#: gradient that is left is kept for the next chunk.
_ENOUGH, _ENOUGH_EACH = 0.05, 0.001
#: A whole step whose slope was under this many times that is the last, with no need to work out another.
_LAST_STEP = 8
#: Even the first step is not taken if its slope is under this many times that, since rounding would hide its gain.
_UNSEEN = 1e-8
#: A chunk that needs more steps is nearly separable, and later chunks will move θ anyway.
_MOST_STEPS = 50
#: The Hessian is recomputed once the passes since the last one have cost as much, or after this many.
_MOST_PASSES = 8
#: Steps add this share of the Hessian's diagonal, or rounding would drive θ along an exact dependence among columns.
_DAMPING = 1e-10


@dataclass(frozen=True)
class Ridge:
    """An L2 penalty on each coefficient, with its own ``strength``, and on the score of the ``row``."""

    strength: Floats
    row: Floats

    def gradient(self, theta: Floats) -> Floats:
        return self.strength[:, None] * theta + self.row[:, None] * (self.row @ theta)

    def add_to(self, matrix: Floats) -> None:
        """Add this penalty's Hessian, which is the same for each class."""
        size = len(self.row)
        blocks = matrix.reshape(size, len(matrix) // size, size, -1)
        np.einsum("jkik->kji", blocks)[:] += np.outer(self.row, self.row)
        np.einsum("jkjk->kj", blocks)[:] += self.strength


@dataclass(frozen=True, kw_only=True)
class AfterPast(Objective):
    """A chunk's objective, plus share·(slope·δ + δ·curvature·δ/2) for δ = θ − anchor, plus any ridge."""

    anchor: Floats
    share: float
    slope: Floats
    curvature: Floats
    ridge: Ridge | None

    def with_past(self, point: Point) -> Point:
        """A point of the chunk's own objective, as a point of this one."""
        theta, loss, gradient = point.theta, point.loss, point.gradient + self.share * self.slope
        if theta is not self.anchor:
            change = theta - self.anchor
            pull = self.share * (self.curvature @ change.ravel()).reshape(change.shape)
            loss, gradient = loss + float(np.vdot(self.share * self.slope + pull / 2, change)), gradient + pull
        if self.ridge is not None:
            pull = self.ridge.gradient(theta)
            loss, gradient = loss + float(np.vdot(pull, theta)) / 2, gradient + pull
        if not self.free[-1]:
            gradient[-1] = 0.0
        return Point(theta, loss, gradient)

    def evaluate(self, theta: Floats) -> Point:
        return self.with_past(super().evaluate(theta))

    def plan(self) -> costs.Plan:
        """How to form the chunk's Hessian."""
        return costs.plan(self, costs.Level.ALL_ROWS, self.rows.n_features)

    def matrix(self, theta: Floats | None) -> Floats:
        """The Hessian at θ. Given None, the chunk is taken to be like the past rows, which costs no pass."""
        size, width = self.shape
        if theta is None:
            matrix = self.curvature.copy()
        else:
            matrix = self.share * self.curvature + self.hessian(theta, self.columns, self.plan().n_terms)
        if self.ridge is not None:
            self.ridge.add_to(matrix)
        diagonal = np.einsum("jj->j", matrix)
        diagonal += _DAMPING * diagonal + self.penalty.curvature(size).repeat(width)
        if not self.free[-1]:
            matrix[-width:] = matrix[:, -width:] = 0.0
        return matrix


class _Model:
    """A Hessian of an `AfterPast`, or only its Cholesky factor, and the steps that it gives."""

    def __init__(self, objective: AfterPast, factor: Floats, matrix: Floats | None = None) -> None:
        self.objective, self.factor, self.matrix = objective, factor, matrix
        self.corrections, self.passes = Corrections(_MOST_PASSES), 0

    @classmethod
    def at(cls, objective: AfterPast, theta: Floats) -> _Model:
        matrix = objective.matrix(theta)
        return cls(objective, ridged_factor(matrix.copy() if objective.penalty.l1 else matrix), matrix)

    def misses(self, point: Point) -> bool:
        """Whether the chunk holds a column for which the factor has no curvature at all."""
        return bool(np.count_nonzero(point.gradient.ravel()[self.factor.diagonal() > NO_STEP]))

    def step(self, point: Point, enough: float) -> tuple[Floats, float]:
        """The step to the model's minimum, and the slope of J along it."""
        if not self.objective.penalty.l1:
            step = -balance(self.corrections.solve(self._solve, point.gradient))
            return step, float(np.vdot(step, point.gradient))
        assert self.matrix is not None
        step, fall, _ = solve_lasso(self.objective, Hessian(self.matrix), point.gradient, point.theta, 1.0, enough)
        return step, -fall

    def _solve(self, g: Floats) -> Floats:
        return substitute(self.factor, g.ravel()).reshape(g.shape)


def solve(objective: AfterPast, point: Point, factor: Floats | None, unit: float) -> tuple[Point, Floats]:
    """The objective's minimum, roughly, and the Cholesky factor of a Hessian near it.

    A ``factor`` from the past rows alone serves until it proves too slow. ``unit`` is the mean weight of a row.
    """
    enough = max(_ENOUGH, _ENOUGH_EACH * point.theta.size) * unit / objective.total_weight
    model = None if factor is None else _Model(objective, factor)
    if model is None or model.misses(point):
        model = _Model.at(objective, point.theta)
    step, slope = model.step(point, enough)
    for _ in range(_MOST_STEPS):
        new, passes = tight_search(objective, point, step, slope) if -slope > _UNSEEN * enough else (None, 0)
        if new is None:
            break
        if passes == 1 and -slope <= _LAST_STEP * enough:
            return new, model.factor
        model.corrections.add(point, new)
        model.passes += passes
        point, (step, slope) = new, model.step(new, enough)
        # A long search has met a corner of the loss, behind which the old Hessian shows no gain.
        if passes > 2 or (-slope > 2 * enough and model.passes >= min(objective.plan().cost, _MOST_PASSES)):
            model = _Model.at(objective, point.theta)
            step, slope = model.step(point, enough)
        if -slope <= 2 * enough:
            break
    return point, model.factor
