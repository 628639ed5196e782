"""Proximal Newton for the L1 and elastic-net penalties.

Each step minimises a quadratic model plus the L1 term over a working set: the columns in use, and those whose
gradient most exceeds the penalty. See Yuan, Ho and Lin, "An improved GLMNET for L1-regularized logistic
regression" (2012). When the working set is too large for its Hessian, the step is Newton-CG within one orthant.
"""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from sklogreg._objective import costs
from sklogreg._objective.hessian import merge_roots
from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.l1.by_columns import Columns
from sklogreg._solvers.l1.lasso import Hessian, orthant_step, recentre, solve_lasso
from sklogreg._solvers.newton.factor import LARGEST_QR, LEAST_RIDGE, Diagonal, invert
from sklogreg._solvers.newton.line_search import FLAT_STEPS, is_flat, line_search
from sklogreg._solvers.newton.renewal import STALE
from sklogreg._solvers.protocol import SAFETY, SETTLED, Accuracy, Steps, Verdict
from sklogreg._types import Floats, Integers

#: The working set takes in at least this many new columns, and otherwise half as many as it has.
_FEWEST_NEW = 150
#: Past this many passes for a Hessian, Newton-CG is quicker. That is sooner on text, whose columns correlate little.
_DEAREST_MODEL, _DEAREST_TEXT_MODEL = 40, 5
#: Sparse data with this many columns is taken for text.
_VOCABULARY = 1000
#: A step by columns that gains less than this many times the gap required usually ends within it.
_LAST_GAIN = 30
#: A Hessian that takes fewer nanoseconds than this is always worth its certainty.
_CHEAP_MODEL = 1e6
#: Newton-CG that has not finished in this many steps has met correlated columns after all.
_MOST_WITHOUT = 15
#: While steps gain more than this share of J, directions with almost no curvature would draw wild ones.
_DAMPED_ABOVE = 0.01
#: An estimate of the gap that has not shrunk at all is taken to shrink by this ratio, so it counts a hundredfold.
_SLOWEST_RATIO = 0.99
#: A column that the sample missed gets this share of its usual curvature.
_UNSEEN = 0.1
#: A step whose curvature is off by more than this factor tells of a different place, and would spoil the model.
_SURPRISE = 100
#: A step is slow if it leaves this share of the gap. A good model leaves far less.
_SLOW = 0.2
#: Steps that only swap coefficients in and out leave J flat, so many more are allowed than without L1.
_MOST_FLAT = 30 * FLAT_STEPS
#: Past the level of an exact Hessian comes that of its root, for columns too nearly dependent to be squared.
_BY_ROOT = costs.EXACT + 1
#: A direction's curvature may be this many times less than the ridge that stands in for it, and its gain as much more.
_BELOW_RIDGE = 1e8
#: A root makes each step several times dearer, so it waits until steps gain less than this share of J.
_ROOT_BELOW = 1e-4


class _Proposal(NamedTuple):
    """A step, with J's slope along it and an estimate of the gap, which only some steps can vouch for."""

    step: Floats
    slope: float
    gap: float
    trusted: bool
    project: Callable[[Floats], Floats] | None = None


def zeroes_any(theta: Floats, step: Floats) -> bool:
    """Whether the step sets some coefficient to zero, which is worth one more iteration however little J gains."""
    return bool(((theta + step == 0) & (step != 0)).any())


def _is_text(objective: Objective) -> bool:
    return objective.rows.sparse and objective.rows.n_features >= _VOCABULARY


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

    def __init__(
        self, objective: Objective, point: Point, columns: Integers, plan: costs.Plan, damping: float, by_root: bool
    ) -> None:
        self.point, self.plan, self.age, self._pay = point, plan, 0, objective.pay
        self.rows = np.append(columns, objective.rows.n_features)
        width = objective.shape[1]
        self.matrix = np.ascontiguousarray(plan.source.hessian(point.theta, columns, plan.n_terms))
        penalised = np.repeat(self.rows < objective.rows.n_features, width)
        self.matrix.ravel()[:: len(self.matrix) + 1] += objective.l2 * penalised
        diagonal = self.matrix.ravel()[:: len(self.matrix) + 1]
        usual = np.outer(objective.survey.mean_square[self.rows], diagonal[-width:]).ravel()
        # A sample may miss a rare column altogether, and coordinate descent would then never move it.
        self.guessed = not plan.exact and bool(((diagonal <= 0) & (usual > 0)).any())
        diagonal += usual * np.where(diagonal > 0, damping, 1e-30 if plan.exact else _UNSEEN)
        self.damped = damping > 0
        if not objective.free[-1]:
            self.matrix[-width:] = self.matrix[:, -width:] = 0.0
        self.l1, self.strengths = np.where(penalised, objective.l1, 0.0), (objective.l1, objective.l2)
        self.root: Floats | None = None
        if by_root:
            ridge = np.diag(np.sqrt(objective.l2 * penalised + usual * damping))
            self.root = merge_roots([objective.hessian_root(point.theta, columns), ridge])
            self.root[:, -width:] *= objective.free[-1]

    def needs_root(self, step: Floats, gain: float, loss: float, accuracy: Accuracy) -> bool:
        """Whether the ridge against rounding may be hiding more than the gap required, along this step.

        That matters once steps gain little and the ridge accounts for a hundredth of it, or the run is about to end.
        """
        allowed = accuracy.required * loss
        if self.root is not None or len(self.matrix) > LARGEST_QR or abs(gain) > _ROOT_BELOW * loss:
            return False
        step = step[self.rows]
        diagonal = self.matrix.diagonal().reshape(step.shape)
        if step.shape[1] > 1:  # A shift common to all the classes is left to `recentre`, which finds it exactly.
            step = step - (np.vecdot(diagonal, step) * invert(diagonal.sum(axis=1)))[:, None]
        held_back = LEAST_RIDGE * float(np.vdot(diagonal, step**2))
        return _BELOW_RIDGE * held_back > allowed and (held_back > gain / 100 or gain <= allowed)

    def serves(self, point: Point, columns: Integers, damping: float) -> bool:
        """Whether to keep this model for another step."""
        outdated = self.point.loss > (1 + STALE) * point.loss and self.age >= self.plan.cost / 4 - 0.5
        covered = np.zeros(len(point.theta), dtype=bool)
        covered[self.rows] = True
        return not outdated and (damping > 0 or not self.damped) and bool(covered[columns].all())

    def step(self, point: Point, accuracy: Accuracy) -> tuple[Floats, float, bool]:
        """The step to the model's minimum, its gain there, and whether that gain can be believed."""
        enough = max(SAFETY * accuracy.wanted, 1e-16) * point.loss
        theta, gradient = point.theta[self.rows], point.gradient[self.rows].ravel()

        def tidy(x: Floats) -> Floats:
            return recentre(x.reshape(theta.shape), *self.strengths).ravel()

        solution, fall, exact = solve_lasso(
            Hessian(self.matrix, self.root), gradient, theta.ravel(), self.l1, point.loss, enough,
            tidy if theta.shape[1] > 1 else None, self._pay,
        )  # fmt: skip
        step = np.zeros(point.theta.shape)
        step[self.rows] = tidy(solution).reshape(theta.shape) - theta
        # A solve that is unfinished, or that rounding has led uphill, counts only if it could be wrong a millionfold
        # and still show the gap. With a root, the gradient's own rounding keeps it going, and a hundredfold will do.
        negligible = abs(fall) < (1e-6 if self.root is None else 1e-2) * accuracy.required * point.loss
        return step, fall, (exact and fall >= 0) or negligible

    def learn(self, old: Point, new: Point) -> None:
        step, change = ((new.theta - old.theta)[self.rows].ravel(), (new.gradient - old.gradient)[self.rows].ravel())
        expected = self.matrix @ step
        if _SURPRISE * (step @ expected) > step @ change > (step @ expected) / _SURPRISE > 0:
            both = np.array([change / math.sqrt(step @ change), expected / math.sqrt(step @ expected)])
            self.matrix += both.T @ (both * [[1], [-1]])


def _without_hessian(objective: Objective, point: Point, excess: Floats, accuracy: Accuracy) -> _Proposal:
    diagonal = Diagonal(objective, point)
    # CG can miss a weak direction. One could hide only behind a gradient that is large against the penalty.
    trusted = (
        np.abs(excess[:-1]).max() <= 1e-3 * objective.l1 or diagonal.bound(excess) <= accuracy.required * point.loss
    )
    step, signs = orthant_step(diagonal, excess, SAFETY * accuracy.wanted * point.loss)
    slope = float(np.vdot(excess, step))

    def project(theta: Floats) -> Floats:
        return recentre(np.where(theta * signs < 0, 0.0, theta), objective.l1, objective.l2)

    # These steps stop short, so their estimate of the gap is taken ten times over.
    return _Proposal(step, slope, -5 * slope, bool(trusted), project)


def _propose(
    objective: Objective,
    point: Point,
    accuracy: Accuracy,
    model: _Model | None,
    level: int,
    last_gap: float,
    insist: bool,
) -> tuple[_Proposal, _Model | None]:
    """The next step, and the model that it came from: the one given, a new one, or None.

    With ``insist``, a Hessian is used even where Newton-CG should have been quicker.
    """
    excess = objective.subgradient(point.theta, point.gradient)
    columns, complete = _working_set(objective, point, excess)
    plan = costs.plan(objective, min(level, costs.EXACT), len(columns))
    dearest = _DEAREST_TEXT_MODEL if _is_text(objective) else _DEAREST_MODEL
    dear = plan.cost > dearest and plan.cost * costs.iteration_cost(objective) > _CHEAP_MODEL
    if (len(columns) + 1) * objective.shape[1] > costs.LARGEST_FACTOR or (dear and not insist and level < _BY_ROOT):
        return _without_hessian(objective, point, excess, accuracy), None
    damping = min(_DAMPED_ABOVE, last_gap / point.loss / 10) if last_gap > _DAMPED_ABOVE * point.loss else 0.0
    if model is None or not model.serves(point, columns, damping):
        model = _Model(objective, point, columns, plan, damping, level == _BY_ROOT)
    step, gap, solved = model.step(point, accuracy)
    return _Proposal(step, -gap, gap, complete and solved and not model.damped), model


def exact_step(objective: Objective, point: Point, accuracy: Accuracy) -> tuple[Floats, float, bool]:
    """A step from a new and exact Hessian, J's slope along it, and whether that slope can vouch for the gap."""
    columns, complete = _working_set(objective, point, objective.subgradient(point.theta, point.gradient))
    plan = costs.plan(objective, costs.EXACT, len(columns))
    model = _Model(objective, point, columns, plan, 0.0, by_root=False)
    step, gap, solved = model.step(point, accuracy)
    if model.needs_root(step, gap, point.loss, accuracy):
        step, gap, solved = _Model(objective, point, columns, plan, 0.0, by_root=True).step(point, accuracy)
    return step, -gap, complete and solved


def _approach_by_columns(objective: Objective, point: Point, gap: float) -> Generator[Point, None, tuple[Point, float]]:
    """Cheap steps until ``gap`` seems near. Correlated columns can make it seem so, and other steps must confirm it."""
    copy, gain = Columns(objective), 1.0
    for _ in range(_MOST_WITHOUT):
        columns, complete = _working_set(objective, point, objective.subgradient(point.theta, point.gradient))
        # The nearer the minimum, the better the quadratic model, and the more exactly it is worth solving.
        step = copy.step(point, columns, min(0.01, gain / 10), 1e-3 * gap * point.loss)
        moved, theta = step[columns], point.theta[columns]
        slope = float(np.vdot(point.gradient, step)) + objective.l1 * (np.abs(theta + moved) - np.abs(theta)).sum()
        new, _ = line_search(objective, point, step, slope)
        if new is None:
            break
        point, gain = new, -slope / point.loss
        yield point
        if complete and gain < _LAST_GAIN * gap:
            break
    return point, gain * point.loss


def proximal_newton(objective: Objective, point: Point, accuracy: Accuracy) -> Steps:
    """Yield each new point until the gap is small enough."""
    last_gap = math.inf
    if _is_text(objective) and Columns.suit(objective):
        point, last_gap = yield from _approach_by_columns(objective, point, accuracy.required)
    model: _Model | None = None
    level, flat, without = costs.SAMPLE, 0, 0
    while True:
        proposal, model = _propose(objective, point, accuracy, model, level, last_gap, without > _MOST_WITHOUT)
        step, slope, gap, trusted, project = proposal
        without += model is None
        source = model.plan.source if model else objective
        stale = model is not None and model.point is not point
        # If the estimates shrink only by a steady ratio, the gap is the sum of all those to come.
        ratio = min(gap / last_gap, _SLOWEST_RATIO) if last_gap > 0 else 0.0
        confirmed = trusted and gap <= (1 - ratio) * SAFETY * accuracy.required * point.loss
        confirmed = confirmed and source.movement(point.theta, step, SETTLED) <= SETTLED
        if model and model.needs_root(step, gap, point.loss, accuracy):
            model, level = None, _BY_ROOT
            continue
        if confirmed and model and model.guessed:
            model, level = None, costs.EXACT
            continue
        if confirmed and model and stale and source.movement(point.theta, model.point.theta - point.theta, 1.0) > 1:
            model = None
            continue
        if confirmed:
            zeroing = zeroes_any(point.theta, step)
            if (gap <= SAFETY * accuracy.wanted * point.loss and not zeroing) or flat >= FLAT_STEPS:
                return Verdict("optimum")

        new, passes = line_search(objective, point, step, slope, project=project)
        if new is None or flat > _MOST_FLAT:
            if model is None and not confirmed and without <= _MOST_WITHOUT:
                without, flat = _MOST_WITHOUT + 1, 0
                continue
            if confirmed or model is None or (not stale and not model.damped and model.plan.exact):
                return Verdict("optimum" if confirmed else "stalled")
            model, level, flat, last_gap = None, level + (not stale and level < costs.EXACT), 0, 0.0
            continue
        if model is not None:
            model.age += passes
            if gap > _SLOW * last_gap and model.age >= model.plan.cost / 2:
                # Progress is slow. After several passes on this model, blame its sample as well as its age.
                level += (passes > 2 or model.age > 3) and level < costs.EXACT
                model = None
            elif model.root is None and (not model.plan.exact or model.plan.cost > 4):
                model.learn(point, new)
        flat = flat + 1 if is_flat(point, new) else 0
        point, last_gap = new, gap
        yield point
