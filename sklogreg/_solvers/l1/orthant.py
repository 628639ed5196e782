"""L1 steps for a working set too large for its Hessian: Newton-CG within one orthant, where the L1 term is linear."""

import math

import numpy as np

from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.newton.diagonal import Diagonal
from sklogreg._solvers.newton.method import SAFETY, Step
from sklogreg._solvers.newton.newton_cg import conjugate_gradients
from sklogreg._solvers.protocol import Accuracy
from sklogreg._types import Floats

#: Setting crossed coefficients to zero is made up for only if it spoils this share of the step's gain.
_SPOILT = 0.05


def _solve(model: Diagonal, subgradient: Floats, enough: float) -> tuple[Floats, Floats]:
    """A Newton-CG step for the coefficients that may move, and the sign that each must keep."""
    objective, point, theta = model.objective, model.point, model.point.theta
    signs = np.where(theta == 0, -np.sign(subgradient), np.sign(theta))
    signs[-1] = 0.0
    # One that its own gradient would take to zero simply goes there. In the solve it could block the others.
    leaving = (
        (theta * subgradient > 0)
        & (np.abs(theta) * (model.variance + objective.penalty.l2) <= np.abs(subgradient))
        & (signs != 0)
    )
    moving = (signs != 0) & ~leaving
    moving[-1] = objective.free[-1]
    # Dependent columns make the Hessian singular here. Damping that fades with the gradient keeps steps short.
    damping = model.variance * min(0.3, 0.1 * math.sqrt(np.vdot(subgradient, model.solve(subgradient)) / point.loss))

    def product(v: Floats) -> Floats:
        return np.asarray((model.product(v) + damping * v) * moving)

    model.inverse *= moving
    step = conjugate_gradients(model, product, model.solve, subgradient * moving, point.loss, enough) - theta * leaving
    # Those that the step takes past zero stop there, and the others make up for it.
    for _ in range(2):
        crossing = (theta + step) * signs < 0
        stopped = np.where(crossing, -theta, step)
        if np.vdot((step - stopped) ** 2, model.variance) <= -_SPOILT * np.vdot(subgradient, step):
            break
        moving &= ~crossing
        model.inverse *= moving
        stopped += conjugate_gradients(
            model, product, model.solve, subgradient * moving + product(stopped), point.loss, enough
        )
        step = stopped if np.vdot(subgradient, stopped) < 0 else step
    return step, signs


def orthant_step(objective: Objective, point: Point, subgradient: Floats, accuracy: Accuracy) -> Step:
    """A step on which no coefficient crosses zero."""
    diagonal, penalty = Diagonal(objective, point), objective.penalty
    # CG can miss a weak direction. One could hide only behind a gradient that is large against the penalty.
    small = np.abs(subgradient[:-1]).max() <= 1e-3 * penalty.l1
    sound = small or diagonal.bound(subgradient) <= accuracy.required * point.loss
    direction, signs = _solve(diagonal, subgradient, SAFETY * accuracy.wanted * point.loss)
    slope = float(np.vdot(subgradient, direction))

    def project(theta: Floats) -> Floats:
        return penalty.least_shift(np.where(theta * signs < 0, 0.0, theta))

    # These steps stop short, so their estimate of the gap is taken ten times over.
    gap = -5 * slope
    return Step(direction, slope, gap, gap if sound else math.inf, project=project)
