"""L-BFGS on top of a model of the Hessian: the default method.

The model supplies the columns' scales and correlations, and L-BFGS corrects what is stale or sampled in it.
See Nocedal and Wright, *Numerical Optimization*, chapter 7.
"""

import math
from collections import deque
from collections.abc import Generator
from enum import Enum

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from sklogreg._objective import costs
from sklogreg._objective.objective import Objective, Operator, Point
from sklogreg._solvers.newton.factor import Diagonal, Factor, TooDependent
from sklogreg._solvers.newton.line_search import FLAT_STEPS, is_flat, line_search
from sklogreg._solvers.newton.newton_cg import newton_cg
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import SAFETY, SETTLED, Accuracy, Steps, Verdict
from sklogreg._solvers.separation import partial_separation, unfelt_separation
from sklogreg._types import Floats

#: With no factor in reach, Newton-CG takes over after this many passes, well before the default ``max_iter``.
_MOST_DIAGONAL_PASSES = 700
#: A Hessian made before the margins moved by more than this could hide that they are still creeping.
_MOST_DRIFT = 2.0
#: A remembered pair is allowed for each so many nanoseconds that an iteration takes for one entry of θ. It costs
#: about 2, on one thread, so the memory stays a small part of the whole.
_TIME_PER_PAIR = 20
#: With fewer pairs L-BFGS slows down badly, and more no longer help.
_FEWEST_PAIRS, _MOST_PAIRS = 6, 20
#: Real classes are not normal enough to trust `_opening_stretch` beyond this.
_MOST_STRETCH = 3.0
#: A step is slow if it leaves this share of the gap. A good model leaves far less.
_SLOW = 0.1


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


class _Finding(Enum):
    """What an estimate of the gap is worth."""

    FAR = "the minimum is still some way off"
    OUTDATED = "the model must be renewed before it can be believed"
    CREEPING = "J hardly falls, but some margins still move"
    CONFIRMED = "the gap is as small as required"
    OUT_OF_REACH = "this kind of model cannot confirm it"


def _examine_factor(
    objective: Objective, point: Point, curvature: Curvature, fall: float, allowed: float
) -> _Finding | Verdict:
    model = curvature.model
    assert isinstance(model, Factor)
    if model.misses(point.gradient) and curvature.improve():
        return _Finding.OUTDATED
    if fall > allowed:
        return _Finding.FAR
    step = -model.solve(point.gradient)
    fall, fresh = -float(np.vdot(point.gradient, step)) / 2, model.point.theta is point.theta
    if fall > allowed:
        return _Finding.FAR
    # When margins move by δ, no curvature shrinks by more than e^δ.
    room = min(math.log(allowed / fall), _MOST_DRIFT) if fall > 0 else _MOST_DRIFT
    drift = 0.0 if fresh else model.source.movement(point.theta, model.point.theta - point.theta, room)
    if drift > room:
        # Another step or two make more room, and cost less than a dear Hessian.
        return _Finding.FAR if drift <= _MOST_DRIFT and curvature.dear else _Finding.OUTDATED
    # A direction with no curvature must be one that no row feels, in the sample or out of it.
    if model.singular and objective.movement(point.theta, model.blind_spot(), math.inf) > 1e-3:
        if curvature.improve(costs.EXACT):
            return _Finding.OUTDATED
        if not objective.l2:
            return unfelt_separation(objective, model.blind_spot())
    if model.source.movement(point.theta, step, SETTLED) <= SETTLED:
        return _Finding.CONFIRMED
    # The rows that creep have too little curvature to be sampled.
    if curvature.improve(costs.EXACT) or not fresh:
        return _Finding.OUTDATED
    return partial_separation(objective, point.theta, step) or _Finding.CREEPING


def _examine(
    objective: Objective, point: Point, curvature: Curvature, fall: float, required: float
) -> _Finding | Verdict:
    """Put to the test the estimate that J can fall by only ``fall`` more."""
    model, allowed = curvature.model, SAFETY * required * point.loss
    if not isinstance(model, Diagonal):
        return _examine_factor(objective, point, curvature, fall, allowed)
    if fall <= allowed and model.bound(point.gradient) <= required * point.loss:
        return _Finding.CONFIRMED
    # With little or no penalty the bound needs more digits than L-BFGS can deliver.
    hopeless = fall <= allowed * (1e-5 if objective.l2 else 1.0)
    return _Finding.OUT_OF_REACH if hopeless or curvature.spent > _MOST_DIAGONAL_PASSES else _Finding.FAR


def _opening_stretch(objective: Objective, point: Point, fall: float) -> float:
    """How much to lengthen a Newton step from zero coefficients.

    That step is the least-squares fit, which explains a share R² = 2·fall of each score's variance. For normal
    classes, the logistic optimum is that fit divided by 1 − R².
    """
    explained = 2 * fall / (objective.rows.n_classes - 1)
    if explained >= 1 or objective.past or point.theta[:-1].any():
        return 1.0
    return min(1 / (1 - explained), _MOST_STRETCH)


def _iterate(
    objective: Objective, point: Point, accuracy: Accuracy, curvature: Curvature
) -> Generator[Point, None, tuple[Verdict | None, Point]]:
    """Yield each new point. Return the verdict, or None if another method must finish, and the last point."""
    affordable = costs.iteration_cost(objective) / point.theta.size / _TIME_PER_PAIR
    memory = _Memory(int(min(max(affordable, _FEWEST_PAIRS), _MOST_PAIRS)))
    finding: _Finding | Verdict = _Finding.FAR
    flat, last_fall, renew = 0, math.inf, curvature.resume
    model: Diagonal | Factor | None = None
    while True:
        if model is None:
            try:
                model, renew = renew(objective, point), curvature.rebuild
            except TooDependent:
                return None, point
        step = -memory.solve(model.solve, point.gradient)
        fall, fresh = -float(np.vdot(point.gradient, step)) / 2, model.point.theta is point.theta

        if finding is not _Finding.CONFIRMED:
            finding = _examine(objective, point, curvature, fall, accuracy.required)
        if isinstance(finding, Verdict) or finding is _Finding.OUT_OF_REACH:
            return finding if isinstance(finding, Verdict) else None, point
        confirmed, creeping = finding is _Finding.CONFIRMED, finding is _Finding.CREEPING
        if confirmed and (fall <= SAFETY * accuracy.wanted * point.loss or flat >= FLAT_STEPS):
            return Verdict("optimum"), point
        if finding is _Finding.OUTDATED or (not fresh and curvature.due(objective, point, fall > _SLOW * last_fall)):
            # The pairs still correct a new sample at much the same point, and any diagonal.
            if curvature.will_factor(objective) and (curvature.outdated(point) or curvature.exact):
                memory.pairs.clear()
            model = None
            continue

        stretch = _opening_stretch(objective, point, fall) if last_fall == math.inf else 1.0
        new, passes = line_search(objective, point, stretch * step, -2 * stretch * fall, extend=creeping)
        curvature.spend(passes, fresh, point.loss)
        if new is not None and (flat < 3 * FLAT_STEPS or creeping):
            flat = flat + 1 if is_flat(point, new) else 0
            memory.add(point, new)
            point, last_fall = new, fall
            yield point
        elif confirmed or (creeping and not objective.l2):
            return Verdict("optimum" if confirmed else "separation"), point
        elif fresh and not memory.pairs and not curvature.improve():
            return None, point
        else:
            model, flat = None, 0
            memory.pairs.clear()


def quasi_newton(objective: Objective, point: Point, accuracy: Accuracy, curvature: Curvature) -> Steps:
    """Yield each new point until the gap is small enough."""
    verdict, point = yield from _iterate(objective, point, accuracy, curvature)
    if verdict:
        return verdict
    curvature.solver = "newton-cg"
    return (yield from newton_cg(objective, point, accuracy))
