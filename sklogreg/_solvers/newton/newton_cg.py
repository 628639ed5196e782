"""Newton steps by conjugate gradients, for Hessians too large to form.

It needs only products H·v and a few vectors the size of θ, and it finds weak directions that a diagonal hides.
"""

import math

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from sklogreg._objective.objective import Objective, Operator, Point
from sklogreg._solvers.newton.diagonal import Diagonal
from sklogreg._solvers.newton.method import FLAT_STEPS, SAFETY, NewtonMethod, Step
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import Accuracy, Solver
from sklogreg._types import Floats

#: CG loses its orthogonality in a longer solve, and a new step starts afresh at a better point.
_MOST_PRODUCTS = 500


def conjugate_gradients(
    model: Diagonal, product: Operator, solve: Operator, g: Floats, loss: float, enough: float
) -> Floats:
    """Solve H·step = −g, only as accurately as this stage deserves, or until J is within ``enough``."""
    step, residual = np.zeros(g.shape), -g
    direction = solve(residual)
    size, fall = ddot(residual.ravel(), direction.ravel()), 0.0
    for count in range(1, _MOST_PRODUCTS):
        change = product(direction)
        curvature = ddot(direction.ravel(), change.ravel())
        if not curvature > 1e-16 * size > 0:
            return step if count > 1 else direction
        daxpy(direction.ravel(), step.ravel(), a=size / curvature)
        daxpy(change.ravel(), residual.ravel(), a=-size / curvature)
        gain = size**2 / curvature / 2
        fall += gain
        # Nash's rule: stop when the last gain is small against the mean. Its bar falls as the minimum nears.
        if count * gain < min(0.3, max(math.sqrt(fall / loss), 1e-3)) * fall:
            break
        # Near the end, the residual may already prove the gap. That test costs a sweep, so it takes turns.
        if fall < 1e-3 * loss and count % 2 == 0 and model.bound(residual) < enough:
            break
        scaled = solve(residual)
        size, previous = ddot(residual.ravel(), scaled.ravel()), size
        daxpy(direction.ravel(), scaled.ravel(), a=size / previous)
        direction = scaled
    return step


class NewtonCG(NewtonMethod):
    """Inexact Newton steps. They may miss a weak direction, so the gap is taken from the diagonal's bound."""

    solver = Solver.NEWTON_CG
    # Inexact steps can shrink the bound without lowering J, so they get more flat steps than exact ones.
    most_flat = 10 * FLAT_STEPS
    # They seldom allow a proof of separation, and the one other cause of creeping, a huge value, is overcome sooner.
    most_creeping = 12
    tries_longer = True

    def __init__(self, objective: Objective, accuracy: Accuracy, curvature: Curvature) -> None:
        super().__init__(objective, accuracy, curvature)
        self._model: Diagonal | None = None
        #: Whether the bound can be believed without another look at the margins.
        self._settled = objective.penalty.l2 > 0

    def propose(self, point: Point) -> Step:
        model = self._model = self._model or Diagonal(self.objective, point)
        bound, wanted = model.bound(point.gradient) if point.loss else 0.0, self.accuracy.wanted * point.loss
        gap = SAFETY * bound  # A bound needs no margin of safety.
        if self._settled and bound <= wanted:
            return Step(np.zeros(point.theta.shape), 0.0, gap, gap)
        if model.point is not point:
            model = self._model = Diagonal(self.objective, point)
        direction = conjugate_gradients(model, model.product, model.solve, point.gradient, point.loss, wanted / 3)
        slope = float(np.vdot(point.gradient, direction))
        # Margins are watched once steps gain little, unless the L2 penalty bounds the gap by itself.
        ridge = float(np.vdot(direction, direction)) * self.objective.penalty.l2
        watched = -slope < 1e-5 * point.loss and ridge < -1e-6 * slope
        return Step(direction, slope, gap, gap, direction if watched else None)

    def learn(self, old: Point, new: Point, *, creeping: bool) -> None:
        self._settled = not creeping
