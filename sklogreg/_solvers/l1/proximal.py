"""Proximal Newton for the L1 and elastic-net penalties.

Each step minimises a quadratic model plus the L1 term over a working set: the columns in use, and those whose
gradient most exceeds the penalty. See Yuan, Ho and Lin, "An improved GLMNET for L1-regularized logistic
regression" (2012). When the working set's Hessian would cost too much, the step is Newton-CG within one orthant.
"""

import math

import numpy as np

from sklogreg._objective import costs
from sklogreg._objective.hessian import merge_roots
from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.l1.lasso import Hessian, solve_lasso
from sklogreg._solvers.l1.orthant import orthant_step
from sklogreg._solvers.l1.working_set import is_text, working_set
from sklogreg._solvers.newton.diagonal import invert
from sklogreg._solvers.newton.factor import LARGEST_QR, LEAST_RIDGE
from sklogreg._solvers.newton.method import FLAT_STEPS, SAFETY, NewtonMethod, Step
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import Accuracy, Solver
from sklogreg._types import Floats, Integers

#: Text's columns correlate little, so Newton-CG is quicker there once a Hessian costs more than this many passes.
_COSTLIEST_TEXT_HESSIAN = 5
#: Newton-CG that has not finished in this many steps has met correlated columns after all.
_MOST_ORTHANT_STEPS = 15
#: An estimate of the gap that has not shrunk at all is taken to shrink by this ratio, so it counts a hundredfold.
_SLOWEST_RATIO = 0.99
#: A column that the sample missed gets this share of its usual curvature.
_UNSEEN = 0.1
#: A direction's curvature may be this many times less than the ridge that stands in for it, and its gain as much more.
_BELOW_RIDGE = 1e8
#: A root makes each step several times as costly, so it waits until steps gain less than this share of J.
_ROOT_BELOW = 1e-4


class _WorkingHessian:
    """The Hessian over a working set. With ``by_qr``, a root of it is kept too, for columns too dependent to square."""

    def __init__(self, objective: Objective, point: Point, columns: Integers, plan: costs.Plan, by_qr: bool) -> None:
        self.objective, self.point, self.plan, self.source = objective, point, plan, plan.source
        self.by_qr = by_qr
        self.rows, width = np.concatenate([columns, [objective.rows.n_features]]), objective.shape[1]
        ridge = objective.penalty.curvature(len(self.rows)).repeat(width)
        self.matrix = np.ascontiguousarray(plan.source.hessian(point.theta, columns, plan.n_terms))
        diagonal = self.matrix.ravel()[:: len(self.matrix) + 1]
        diagonal += ridge
        usual = (objective.survey.mean_square[self.rows, None] * diagonal[-width:]).ravel()
        # A sample may miss a rare column altogether, and coordinate descent would then never move it.
        self._unseen = (diagonal <= 0) & (usual > 0)
        diagonal += usual * self._unseen * (1e-30 if plan.exact else _UNSEEN)
        if not objective.free[-1]:
            self.matrix[-width:] = self.matrix[:, -width:] = 0.0
        self.root: Floats | None = None
        if by_qr:
            added = np.diag(np.sqrt(ridge))
            self.root = merge_roots([objective.hessian_root(point.theta, columns), added])
            self.root[:, -width:] *= objective.free[-1]

    def misses(self, g: Floats) -> bool:
        """Never, since every column is given some curvature."""
        return False

    def null_direction(self) -> Floats | None:
        """A mixture of the columns whose curvature had to be guessed. See `HessianMatrix`."""
        if self.plan.exact or not self._unseen.any():
            return None
        direction, sizes = np.zeros(self.objective.shape), np.sqrt(invert(self.objective.survey.mean_square[self.rows]))
        mixture = self._unseen * (2 + np.cos(np.arange(len(self._unseen))))
        direction[self.rows] = mixture.reshape(len(self.rows), -1) * sizes[:, None]
        return direction

    def needs_root(self, step: Floats, gain: float, loss: float, accuracy: Accuracy) -> bool:
        """Whether the ridge against rounding may be hiding more than the gap required, along this step.

        That matters once steps gain little and the ridge accounts for a hundredth of it, or the run is about to end.
        """
        allowed = accuracy.required * loss
        if self.root is not None or len(self.matrix) > LARGEST_QR or abs(gain) > _ROOT_BELOW * loss:
            return False
        step = step[self.rows]
        diagonal = self.matrix.diagonal().reshape(step.shape)
        if step.shape[1] > 1:  # A shift common to all the classes is left to `least_shift`, which finds it exactly.
            step = step - (np.vecdot(diagonal, step) * invert(diagonal.sum(axis=1)))[:, None]
        held_back = LEAST_RIDGE * float(np.vdot(diagonal, step**2))
        return _BELOW_RIDGE * held_back > allowed and (held_back > gain / 100 or gain <= allowed)

    def covers(self, point: Point, columns: Integers) -> bool:
        """Whether the working set lies within this matrix's columns."""
        covered = np.zeros(len(point.theta), dtype=bool)
        covered[self.rows] = True
        return bool(covered[columns].all())

    def step(self, point: Point, accuracy: Accuracy) -> tuple[Floats, float, bool]:
        """The step to the model's minimum, its gain there, and whether that gain can be believed."""
        enough = max(SAFETY * accuracy.wanted, 1e-16) * point.loss
        theta, gradient, step = point.theta[self.rows], point.gradient[self.rows], np.zeros(point.theta.shape)
        step[self.rows], fall, exact = solve_lasso(
            self.objective, Hessian(self.matrix, self.root), gradient, theta, point.loss, enough
        )
        # A solve that is unfinished, or that rounding has led uphill, counts only if it could be wrong a millionfold
        # and still show the gap. With a root, the gradient's own rounding keeps it going, and a hundredfold will do.
        negligible = abs(fall) < (1e-6 if self.root is None else 1e-2) * accuracy.required * point.loss
        return step, fall, (exact and fall >= 0) or negligible


class ProximalNewton(NewtonMethod):
    """Each step solves a lasso problem on the working set."""

    solver = Solver.PROXIMAL_NEWTON
    # Steps that only swap coefficients in and out leave J flat, so many more are allowed than without L1.
    most_flat = 30 * FLAT_STEPS

    def __init__(self, objective: Objective, accuracy: Accuracy, curvature: Curvature) -> None:
        super().__init__(objective, accuracy, curvature)
        self._model: _WorkingHessian | None = None
        #: Whether the last step was slow. A step costs too much to be solved again, so that bears only on the next one.
        self._slow = False
        self._by_qr, self._orthant_steps_left = False, _MOST_ORTHANT_STEPS

    def _affords_hessian(self, n_columns: int) -> bool:
        objective = self.objective
        if (n_columns + 1) * objective.shape[1] > costs.LARGEST_FACTOR:
            return False
        if not is_text(objective.rows) or self._orthant_steps_left <= 0:
            return True
        return costs.plan(objective, self.curvature.level, n_columns).cost <= _COSTLIEST_TEXT_HESSIAN

    def _renew(self, point: Point, columns: Integers) -> _WorkingHessian:
        plan = costs.plan(self.objective, costs.Level.EXACT if self._by_qr else self.curvature.level, len(columns))
        self._model = _WorkingHessian(self.objective, point, columns, plan, self._by_qr)
        self.curvature.install(self._model, plan)
        return self._model

    def _hessian_step(self, point: Point, columns: Integers, complete: bool) -> Step:
        model = self._model
        if (
            model is None
            or not model.covers(point, columns)
            or self.curvature.due(self.objective, point, slow=self._slow)
        ):
            model = self._renew(point, columns)
        direction, gap, solved = model.step(point, self.accuracy)
        if model.needs_root(direction, gap, point.loss, self.accuracy):
            self._by_qr = True
            model = self._renew(point, columns)
            direction, gap, solved = model.step(point, self.accuracy)
        return Step(direction, -gap, gap, gap if complete and solved else math.inf, hessian=model)

    def propose(self, point: Point) -> Step:
        subgradient = self.objective.penalty.subgradient(point.theta, point.gradient)
        columns, complete = working_set(self.objective, point, subgradient)
        if self._affords_hessian(len(columns)):
            step = self._hessian_step(point, columns, complete)
        else:
            self._model, step = None, orthant_step(self.objective, point, subgradient, self.accuracy)
            self._orthant_steps_left -= 1
        # If the estimates shrink only by a steady ratio, the gap is the sum of all those to come.
        last_gap, self._slow = self.curvature.last_gap, self.curvature.is_slow(step.gap)
        ratio = min(max(step.gap / last_gap, 0.0), _SLOWEST_RATIO) if last_gap > 0 else 0.0
        sound_gap = step.sound_gap / (1 - ratio)
        return step._replace(
            sound_gap=sound_gap, probe=step.direction if sound_gap <= self.allowed_gap(point) else None
        )

    def exact_step(self, point: Point) -> Step:
        """A step from a new and exact Hessian, whatever its cost."""
        self.curvature.level, self._model, self._orthant_steps_left = costs.Level.EXACT, None, 0
        return self.propose(point)

    def recover(self, point: Point) -> bool:
        model, curvature = self._model, self.curvature
        if model is None:
            untried, self._orthant_steps_left = self._orthant_steps_left > 0, 0
            return untried
        if curvature.is_fresh(point) and not curvature.improve():
            return False
        self._model, curvature.last_gap = None, 0.0
        return True
