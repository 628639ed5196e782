"""Minimising a quadratic plus an L1 term: with its matrix, or with only products by it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from sklogreg._objective import costs
from sklogreg._objective.hessian import merge_roots
from sklogreg._rows.compiled import algebra
from sklogreg._solvers.newton.factor import Diagonal, ridged_solver
from sklogreg._solvers.newton.newton_cg import conjugate_gradients
from sklogreg._types import Floats, Integers

#: A solve that is still unfinished after this many rounds is good enough for one step.
_MOST_ROUNDS = 30
#: Coordinate descent alone will do if it has gained this share of J, and a sweep adds less than this share to that.
_ROUGH = 1e-3
#: Setting crossed coefficients to zero is made up for only if it spoils this share of the step's gain.
_SPOILT = 0.05
#: This share of a column's size outweighs the rounding in a Hessian's root.
_ROOT_RIDGE = 1e-11


def recentre(theta: Floats, l1: float, l2: float) -> Floats:
    """Shift each row of a softmax's θ to where its penalty is least, which changes no probability."""
    width = theta.shape[1]
    if width == 1:
        return theta
    # The penalty's slope in the shift is zero between two coefficients, or jumps past zero at one of them. So the
    # best shift is the median of the coefficients and of the places where each piece's slope would vanish.
    means = theta.mean(axis=1, keepdims=True)
    vanishing = means + np.arange(width, -width - 1, -2) * (l1 / max(l2 * width, 1e-200))
    if not l2 and width % 2 == 0:
        vanishing[:, width // 2] = 0.0  # Any shift between the middle two will do, so take the least.
    shift = np.sort(np.hstack([theta, vanishing]), axis=1)[:, width]
    shift[-1] = means[-1, 0]
    return theta - shift[:, None]  # type: ignore[no-any-return]


def sparsest(theta: Floats) -> Floats:
    """The one θ to report, of those that have the same probabilities and the same L1 norm.

    With an even number of classes, a row can shift freely between its two middle coefficients. Where it came to rest
    would depend on rounding, so the lower of the two is set to zero.
    """
    shift = np.sort(theta, axis=1)[:, (theta.shape[1] - 1) // 2, None]
    shift[-1] = 0.0
    return np.asarray(theta - shift)


class Hessian(NamedTuple):
    """The quadratic's matrix. A ``root`` R, with RᵀR equal to it, keeps twice the digits."""

    matrix: Floats
    root: Floats | None = None

    def product(self, v: Floats) -> Floats:
        return self.matrix @ v if self.root is None else self.root.T @ (self.root @ v)

    def solve(self, free: Integers, g: Floats) -> Floats:
        """H⁻¹·g over the free entries, with just enough ridge to outweigh rounding."""
        if self.root is None or not len(free):
            return ridged_solver(self.matrix[free][:, free])(g)
        diagonal = self.matrix.diagonal()[free]
        ridge = np.diag(np.where(diagonal > 0, _ROOT_RIDGE * np.sqrt(diagonal), 1e150))
        return np.asarray(cho_solve((merge_roots([self.root[:, free], ridge]), False), g, check_finite=False))


def solve_lasso(
    H: Hessian, g: Floats, start: Floats, l1: Floats, loss: float, enough: float,
    tidy: Callable[[Floats], Floats] | None, pay: Callable[[float], None],
) -> tuple[Floats, float, bool]:  # fmt: skip
    """Minimise g·d + d·H·d/2 + Σ l1·|start + d|. Return start + d, how much lower it is, and if that is exact.

    Coordinate descent finds which entries are zero, but crawls on correlated columns. So it alternates with an
    exact solve for the others. ``tidy`` is a further step that cannot make things worse. ``pay`` is told the
    cost of each exact solve, since their number cannot be foreseen.
    """

    def assess(x: Floats) -> tuple[Floats, float]:
        slope = g + H.product(x - start)
        return slope, float((g + slope) @ (x - start) / 2 + l1 @ (np.abs(x) - np.abs(start)))

    x, slope, best, exact = start.copy(), g.copy(), 0.0, False
    for _ in range(_MOST_ROUNDS):
        # An exact solve costs about as much as this many sweeps.
        sweeps = 1 if exact else 10 + int(np.count_nonzero(x)) // 20
        used = x != 0
        # Sweeps gain less and less, so they go on until one gains far less than the whole solve may leave.
        gain = algebra.coordinate_descent(H.matrix, x, slope, l1, sweeps, 1e-3 * enough, _ROUGH / 10)
        x = x if tidy is None else tidy(x)
        slope, best = assess(x)
        # Among correlated columns, a newcomer's own gain says little of what it will bring with the others.
        if exact and (not x[~used].any() or gain <= 1e-30 * loss):
            return x, -best, True
        if gain < -_ROUGH * best and -best > _ROUGH * loss:
            break
        before, exact = best if exact else math.inf, False
        while not exact:
            # Head for the optimum under the present signs. Each time that is blocked, some entries become zero.
            free, step = np.flatnonzero((x != 0) | (l1 == 0)), np.zeros_like(x)
            pay(costs.lasso_cost(len(free)))
            step[free] = -H.solve(free, slope[free] + l1[free] * np.sign(x[free]))
            crossing = np.flatnonzero((x * (x + step) < 0) & (l1 > 0))
            lengths, exact = -x[crossing] / step[crossing], not len(crossing)
            # Going as far as the first crossing is always safe. Further, with crossings stopped at zero, may be.
            ranked = np.append(np.sort(lengths), 1.0)
            for rank in sorted({len(lengths), len(lengths) // 2, len(lengths) // 8, 0}, reverse=True):
                trial = x + ranked[rank] * step
                trial[crossing[lengths <= ranked[rank]]] = 0.0
                trial_slope, value = assess(trial)
                if value <= best or rank == 0:
                    x, slope, best = trial, trial_slope, value
                    break
        if before - best <= 1e-3 * enough:  # The newcomers were only rounding.
            return x, -best, True
    return x, -best, False


def orthant_step(model: Diagonal, excess: Floats, enough: float) -> tuple[Floats, Floats]:
    """A Newton-CG step for the coefficients that may move, and the sign that each must keep."""
    objective, point, theta = model.objective, model.point, model.point.theta
    signs = np.where(theta == 0, -np.sign(excess), np.sign(theta))
    signs[-1] = 0.0
    # One that its own gradient would take to zero simply goes there. In the solve it could block the others.
    leaving = (theta * excess > 0) & (np.abs(theta) * (model.variance + objective.l2) <= np.abs(excess)) & (signs != 0)
    moving = (signs != 0) & ~leaving
    moving[-1] = objective.free[-1]
    # Dependent columns make the Hessian singular here. Damping that fades with the gradient keeps steps short.
    damping = model.variance * min(0.3, 0.1 * math.sqrt(np.vdot(excess, model.solve(excess)) / point.loss))

    def product(v: Floats) -> Floats:
        return np.asarray((model.product(v) + damping * v) * moving)

    model.inverse *= moving
    step = conjugate_gradients(model, product, model.solve, excess * moving, point.loss, enough) - theta * leaving
    # Those that the step takes past zero stop there, and the others make up for it.
    for _ in range(2):
        crossing = (theta + step) * signs < 0
        stopped = np.where(crossing, -theta, step)
        if np.vdot((step - stopped) ** 2, model.variance) <= -_SPOILT * np.vdot(excess, step):
            break
        moving &= ~crossing
        model.inverse *= moving
        stopped += conjugate_gradients(
            model, product, model.solve, excess * moving + product(stopped), point.loss, enough
        )
        step = stopped if np.vdot(excess, stopped) < 0 else step
    return step, signs
