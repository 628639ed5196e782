"""Newton steps by conjugate gradients, for Hessians too large to form.

It needs only products H·v and a few vectors the size of θ, and it finds weak directions that a diagonal hides.
"""

import math

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from sklogreg._objective.objective import Objective, Operator, Point
from sklogreg._solvers.newton.factor import Diagonal
from sklogreg._solvers.newton.line_search import FLAT_STEPS, is_flat, line_search
from sklogreg._solvers.protocol import SETTLED, Accuracy, Steps, Verdict
from sklogreg._solvers.separation import partial_separation
from sklogreg._types import Floats

#: CG loses its orthogonality in a longer solve, and a new step starts afresh at a better point.
_MOST_PRODUCTS = 500
#: Margins that keep moving for this many steps, with no gain in J, are taken for separation. Inexact steps
#: seldom allow a proof, and the one other cause, a huge value, is overcome sooner.
_MOST_CREEPING = 12
#: Inexact steps can shrink the bound without lowering J, so they get more flat steps than exact ones.
_MOST_FLAT = 10 * FLAT_STEPS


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


def newton_cg(objective: Objective, point: Point, accuracy: Accuracy) -> Steps:
    """Yield each new point until the gap is small enough."""
    creeping, flat, settled = 0, 0, objective.l2 > 0
    model = Diagonal(objective, point)
    while True:
        bound = model.bound(point.gradient) / point.loss if point.loss else 0.0
        if settled and bound <= (accuracy.required if flat >= FLAT_STEPS else accuracy.wanted):
            return Verdict("optimum")
        if model.point is not point:
            model = Diagonal(objective, point)
        enough = accuracy.wanted * point.loss / 3
        step = conjugate_gradients(model, model.product, model.solve, point.gradient, point.loss, enough)
        slope = float(np.vdot(point.gradient, step))

        # With an L2 penalty that bounds the gap by itself, moving margins do not matter.
        gainless = -slope < 1e-5 * point.loss and float(np.vdot(step, step)) * objective.l2 < -1e-6 * slope
        settled = not gainless or objective.movement(point.theta, step, SETTLED) <= SETTLED
        creeping = 0 if settled else creeping + 1
        if creeping and (separated := partial_separation(objective, point.theta, step)):
            return separated
        if creeping > _MOST_CREEPING and not objective.l2:
            return Verdict("separation")

        new, _ = line_search(objective, point, step, slope, extend=True)
        if new is None or flat >= _MOST_FLAT:
            return Verdict("optimum" if settled and bound <= accuracy.required else "stalled")
        flat = flat + 1 if settled and is_flat(point, new) else 0
        point = new
        yield point
