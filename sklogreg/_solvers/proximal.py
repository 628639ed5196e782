"""Proximal Newton for the L1 and elastic-net penalties.

Each step minimises a quadratic model plus the L1 term over a working set: the columns in use, and those whose
gradient most exceeds the penalty. See Yuan, Ho and Lin, "An improved GLMNET for L1-regularized logistic
regression" (2012). When the working set is too large for its Hessian, the step is Newton-CG within one orthant.
"""

import math
from collections.abc import Callable, Generator

import numpy as np
from scipy.linalg import lapack

from sklogreg._kernels import algebra
from sklogreg._objective import Objective, Point
from sklogreg._solvers import costs
from sklogreg._solvers.line_search import ROUNDING, line_search
from sklogreg._solvers.newton_cg import conjugate_gradients
from sklogreg._solvers.preconditioners import Diagonal, invert
from sklogreg._solvers.protocol import SAFETY, SETTLED, Accuracy, Verdict
from sklogreg._types import Floats, Integers

#: The working set takes in at least this many new columns, and otherwise half as many as it has.
_FEWEST_NEW = 100
_MOST_ROUNDS = 30
#: Past this many passes for a Hessian, Newton-CG is quicker. Dense columns tend to correlate, which slows it.
_DEAREST_SPARSE_MODEL, _DEAREST_DENSE_MODEL = 5, 40
#: Far from the minimum, coordinate descent alone will do once a sweep adds less than this share to its gain.
_ROUGH = 1e-3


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


def solve_lasso(
    H: Floats, g: Floats, start: Floats, l1: Floats, enough: float, tidy: Callable[[Floats], Floats] | None
) -> tuple[Floats, float, bool]:
    """Minimise g·d + d·H·d/2 + Σ l1·|start + d|. Return start + d, how much lower it is, and if that is exact.

    Coordinate descent finds which entries are zero, but crawls on correlated columns. So it alternates with an
    exact solve for the others. ``tidy`` is a further step that cannot make things worse.
    """

    def value(x: Floats, slope: Floats) -> float:
        return float((g + slope) @ (x - start) / 2 + l1 @ (np.abs(x) - np.abs(start)))

    x, slope, exact = start.copy(), g.copy(), False
    best = 0.0
    for _ in range(_MOST_ROUNDS):
        # An exact solve costs about as much as this many sweeps.
        sweeps = 2 if exact else 10 + int(np.count_nonzero(x)) // 20
        gain = algebra.coordinate_descent(H, x, slope, l1, sweeps, 1e-3 * enough, _ROUGH / 10)
        previous, best = best, value(x, slope)
        if exact and previous - best <= max(-1e-4 * best, 1e-6 * enough):
            return x, -best, True
        if gain < -_ROUGH * best and -best > 1e3 * enough:
            break
        if tidy is not None:
            x = tidy(x)
            slope = g + H @ (x - start)
            best = value(x, slope)
        used = np.flatnonzero((x != 0) | (l1 == 0))
        step = np.zeros_like(x)
        step[used] = -_solve_nearly_singular(H[used][:, used], slope[used] + l1[used] * np.sign(x[used]))
        crossing = np.flatnonzero((x * (x + step) < 0) & (l1 > 0))
        lengths, exact = -x[crossing] / step[crossing], not len(crossing)
        # Try the whole step with every crossing stopped at zero, then shorter ones down to the first crossing.
        for length in (1.0,) if exact else (1.0, *np.sort(lengths)[[len(lengths) // 2, len(lengths) // 8, 0]]):
            trial = x + length * step
            trial[crossing[lengths <= length]] = 0.0
            trial_slope = g + H @ (trial - start)
            if value(trial, trial_slope) <= best:
                x, slope, best = trial, trial_slope, value(trial, trial_slope)
                break
    return x, -best, False


def _solve_nearly_singular(H: Floats, g: Floats) -> Floats:
    """H⁻¹·g, with the least ridge that lets Cholesky through. H is overwritten."""
    diagonal = H.diagonal().copy()
    for ridge in (1e-14, 1e-11, 1e-8, 1e-4):
        np.fill_diagonal(H, np.where(diagonal > 0, diagonal * (1 + ridge), 1e300))
        factor, failed = lapack.dpotrf(H.T)
        if not failed and len(g):
            return np.asarray(lapack.dpotrs(factor, g)[0])
    return np.zeros_like(g)


def _working_set(objective: Objective, point: Point, excess: Floats) -> tuple[Integers, bool]:
    """The columns to solve for, and whether they include every one that wants to move."""
    used = np.asarray(point.theta[:-1].any(axis=1))
    wanting = np.flatnonzero(excess[:-1].any(axis=1) & ~used)
    room = max(_FEWEST_NEW, int(np.count_nonzero(used)) // 2)
    complete = len(wanting) <= room
    if not complete:
        found = objective.survey
        spread = found.mean_square[wanting] - found.mean[wanting] ** 2 * objective.free[-1]
        wanting = wanting[np.argpartition(-(excess[wanting] ** 2).max(axis=1) * invert(spread), room)[:room]]
    used[wanting] = True
    return np.flatnonzero(used), complete


class _Model:
    """The Hessian over some columns, kept in step with the gradient by BFGS updates until it is replaced."""

    def __init__(self, objective: Objective, point: Point, columns: Integers, plan: costs.Plan, damping: float) -> None:
        self.point, self.plan, self.columns, self.age = point, plan, columns, 0
        self.rows = np.append(columns, objective.rows.n_features)
        width = objective.shape[1]
        self.matrix = np.ascontiguousarray(plan.source.hessian(point.theta, columns, plan.n_terms))
        penalised = np.repeat(self.rows < objective.rows.n_features, width)
        self.matrix.ravel()[:: len(self.matrix) + 1] += objective.l2 * penalised
        diagonal = self.matrix.ravel()[:: len(self.matrix) + 1]
        usual = np.outer(objective.survey.mean_square[self.rows], diagonal[-width:]).ravel()
        # A sample may miss a rare column altogether, and coordinate descent would then never move it.
        diagonal += usual * np.where(diagonal > 0, damping, 1e-30 if plan.exact else 0.1)
        self.damped = damping > 0
        if not objective.free[-1]:
            self.matrix[-width:] = self.matrix[:, -width:] = 0.0
        self.l1, self.strengths = np.where(penalised, objective.l1, 0.0), (objective.l1, objective.l2)

    def step(self, point: Point, enough: float) -> tuple[Floats, float, bool]:
        theta, gradient = point.theta[self.rows], point.gradient[self.rows].ravel()

        def tidy(x: Floats) -> Floats:
            return recentre(x.reshape(theta.shape), *self.strengths).ravel()

        solution, fall, exact = solve_lasso(
            self.matrix, gradient, theta.ravel(), self.l1, enough, tidy if theta.shape[1] > 1 else None
        )
        step = np.zeros(point.theta.shape)
        step[self.rows] = tidy(solution).reshape(theta.shape) - theta
        return step, fall, exact

    def learn(self, old: Point, new: Point) -> None:
        step, change = ((new.theta - old.theta)[self.rows].ravel(), (new.gradient - old.gradient)[self.rows].ravel())
        expected = self.matrix @ step
        if 100 * (step @ expected) > step @ change > 0.01 * (step @ expected) > 0:
            both = np.array([change / math.sqrt(step @ change), expected / math.sqrt(step @ expected)])
            self.matrix += both.T @ (both * [[1], [-1]])


def _orthant_step(model: Diagonal, excess: Floats, enough: float) -> tuple[Floats, Floats]:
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
        if np.vdot((step - stopped) ** 2, model.variance) <= -0.05 * np.vdot(excess, step):
            break
        moving &= ~crossing
        model.inverse *= moving
        stopped += conjugate_gradients(
            model, product, model.solve, excess * moving + product(stopped), point.loss, enough
        )
        step = stopped if np.vdot(excess, stopped) < 0 else step
    return step, signs


def proximal_newton(objective: Objective, point: Point, accuracy: Accuracy) -> Generator[Point, None, Verdict]:
    """Yield each new point until the gap is small enough."""
    model: _Model | None = None
    level, flat, last_fall, width = costs.SAMPLE, 0, math.inf, objective.shape[1]
    dearest = _DEAREST_SPARSE_MODEL if objective.rows.sparse and objective.shape[0] > 1000 else _DEAREST_DENSE_MODEL
    while True:
        excess = objective.subgradient(point.theta, point.gradient)
        columns, complete = _working_set(objective, point, excess)
        allowed, wanted = (SAFETY * gap * point.loss for gap in accuracy)
        project, plan = None, costs.plan(objective, level, len(columns))
        if (len(columns) + 1) * width > costs.LARGEST_FACTOR or plan.cost > dearest:
            model = None
            diagonal = Diagonal(objective, point)
            # CG can miss a weak direction. One could hide only behind a gradient that is large against the penalty.
            complete = np.abs(excess[:-1]).max() <= 1e-3 * objective.l1 or diagonal.bound(excess) <= allowed / SAFETY
            step, signs = _orthant_step(diagonal, excess, wanted)
            slope = float(np.vdot(excess, step))
            # These steps stop short, so their estimate of the gap is given a wide margin.
            fall = -5 * slope

            def project(theta: Floats, signs: Floats = signs) -> Floats:
                return recentre(np.where(theta * signs < 0, 0.0, theta), objective.l1, objective.l2)

        else:
            # Far out, directions with almost no curvature would draw wild steps.
            damping = min(0.01, last_fall / point.loss / 10) if last_fall > 0.01 * point.loss else 0.0
            if (
                model is None
                or (model.point.loss > 1.02 * point.loss and model.age >= model.plan.cost / 4 - 0.5)
                or (model.damped and not damping)
                or not np.isin(columns, model.columns, assume_unique=True).all()
            ):
                model = _Model(objective, point, columns, plan, damping)
            step, fall, exact = model.step(point, max(wanted, 1e-16 * point.loss))
            slope, complete = -fall, complete and not model.damped and (exact or fall < 1e-6 * allowed)

        source = model.plan.source if model else objective
        stale = model is not None and model.point is not point
        confirmed = complete and fall <= allowed and source.movement(point.theta, step, SETTLED) <= SETTLED
        if confirmed and model and stale and source.movement(point.theta, model.point.theta - point.theta, 1.0) > 1:
            model = None
            continue
        # A coefficient that the step would set to zero is worth one more iteration.
        tidy = not ((point.theta + step == 0) & (step != 0)).any()
        if confirmed and ((fall <= wanted and tidy) or flat >= 3):
            return Verdict("optimum")

        new, passes = line_search(objective, point, step, slope, project=project)
        if new is None or flat > 100:
            if confirmed or model is None or (not stale and model.plan.exact):
                return Verdict("optimum" if confirmed else "stalled")
            model, level, flat = None, level if stale else level + 1, 0
            continue
        if model is not None:
            model.age += passes
            if fall > 0.2 * last_fall and model.age >= model.plan.cost / 2:
                level = min(level + (passes > 2 or model.age > 3), costs.EXACT)
                model = None
            elif not model.plan.exact or model.plan.cost > 4:
                model.learn(point, new)
        flat = flat + 1 if point.loss - new.loss <= ROUNDING * new.loss else 0
        point, last_fall = new, fall
        yield point
