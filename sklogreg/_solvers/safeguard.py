"""A barrier method with the exact Hessian: slow but sure, for problems on which the usual steps are not.

On nearly separable classes, a step can throw rows so far that they have no curvature left. The next Hessian is blind
to them, and its step runs into them as into a wall. A barrier gives every row curvature. Newton steps follow the
minimum of J + μ·barrier while μ falls, and that is within about μ of J's own. The minimum is then confirmed at μ = 0.
"""

import math

import numpy as np

from sklogreg._objective import costs
from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.l1.proximal import ProximalNewton
from sklogreg._solvers.newton.convergence import SETTLED, zeroes_any
from sklogreg._solvers.newton.factor import LARGEST_QR, Factor
from sklogreg._solvers.newton.line_search import line_search
from sklogreg._solvers.newton.method import SAFETY
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import Accuracy, Followed, Reason, Steps, Verdict
from sklogreg._solvers.separation import decide_separation
from sklogreg._types import Floats

#: The barrier method seldom needs fewer Hessians than the first of these, and gives up after the second.
_USUAL_STEPS, _MOST_STEPS = 20, 500
#: The usual steps get as long as the barrier method would take, within these numbers of iterations.
_LEAST_PATIENCE, _MOST_PATIENCE = 100, 500
#: With no penalty, a run has gone astray if it gains less than the gap required in this many iterations, or if the
#: terms of a score grow this large. Nothing holds back a coefficient whose rows have no curvature left.
_STANDSTILL, _LARGEST_SCORE = 40, 1e10
#: μ is divided by this once a step predicts a gain of under that share of it.
_CUT, _CENTRED = 4, 0.1
#: A μ that counts for nothing, but still asks `Factor` to make do with dependent columns.
_NO_BARRIER = 1e-300
#: At μ = 0, steps that move margins and gain nothing get this many tries to halve their slope.
_MOST_STUCK = 30
#: Under separation there is no gap to confirm, so QR's extra digits are bought only up to this many coefficients.
_CHEAP_QR = 200


def _exact_step(objective: Objective, point: Point, accuracy: Accuracy, separated: bool) -> tuple[Floats, float, bool]:
    """A step from the exact Hessian, J's slope along it, and whether that slope is a sound estimate of the gap."""
    if objective.penalty.l1:
        proposed = ProximalNewton(objective, accuracy, Curvature()).exact_step(point)
        return proposed.direction, proposed.slope, proposed.sound_gap < math.inf
    step = -Factor(objective, point, math.inf, largest_qr=_CHEAP_QR if separated else LARGEST_QR).solve(point.gradient)
    return step, float(np.vdot(point.gradient, step)), True


def _barrier_method(objective: Objective, accuracy: Accuracy, separated: Verdict | None) -> Steps:
    """Yield each new point from zero, since the point that other steps have reached may be among the walls."""
    point, mu = objective.evaluate(np.zeros(objective.shape)), float(objective.rows.n_classes - 1)
    slopes = []
    for _ in range(_MOST_STEPS):
        allowed = SAFETY * accuracy.required * point.loss
        last_stage = mu < allowed / 100
        blended = objective.with_barrier(_NO_BARRIER if last_stage else mu)
        # Under separation the barrier's slope would push θ out until rounding took over, so only its curvature is used.
        target = objective if separated else blended
        start = point if separated else blended.evaluate(point.theta)
        step, slope, trusted = _exact_step(blended, start, accuracy, bool(separated))
        arrived = last_stage and trusted and -slope <= allowed
        if arrived:
            settled = objective.movement(point.theta, step, SETTLED) <= SETTLED and not zeroes_any(point.theta, step)
            # Past a huge value, each step shrinks the slope. One that stays as it is comes from rounding.
            slopes.append(slope)
            stuck = len(slopes) > _MOST_STUCK and slope < slopes[-_MOST_STUCK] / 2
            if settled or stuck or separated:
                return separated or Verdict(Reason.OPTIMUM)
        new, _ = line_search(target, start, step, slope, extend=True)
        if last_stage and (new is None or (separated and start.loss - new.loss <= allowed)):
            return separated or Verdict(Reason.OPTIMUM if arrived else Reason.STALLED)
        if new is None or -slope < _CENTRED * mu:
            mu /= _CUT
        if new is not None:
            yield (point := objective.evaluate(new.theta))
    return separated or Verdict(Reason.STALLED)


def _take_over(objective: Objective, best: Point, accuracy: Accuracy, separated: Verdict | None) -> Steps:
    """Run the barrier method, and pass on the points that improve on the best point so far."""
    run, point = Followed(_barrier_method(objective, accuracy, separated)), best
    for point in run:
        if point.loss < best.loss:
            yield (best := point)
    # A verdict of the optimum is refuted if other steps had already gone clearly lower.
    return run.verdict if separated or point.loss <= (1 + accuracy.required) * best.loss else Verdict(Reason.STALLED)


def safeguarded(objective: Objective, point: Point, accuracy: Accuracy, run: Steps) -> Steps:
    """Pass on a run's points. If it is slow, goes astray or wrongly suspects separation, the barrier takes over."""
    n_columns, unbounded = len(objective.columns), objective.unpenalised
    if (n_columns + 1) * objective.shape[1] > costs.LARGEST_FACTOR:
        return (yield from run)
    followed, losses, patience = Followed(run), [point.loss], _LEAST_PATIENCE
    sizes = np.abs(objective.survey.centre) + np.sqrt(objective.survey.mean_square)
    for new in followed:
        if unbounded and (sizes @ np.abs(new.theta)).max() > _LARGEST_SCORE:
            break
        yield (point := new)
        losses.append(point.loss)
        if unbounded and len(losses) > _STANDSTILL and losses[-_STANDSTILL] <= (1 + accuracy.required) * point.loss:
            break
        if len(losses) == _LEAST_PATIENCE and not objective.penalty.l1:  # An L1 step costs as much as a barrier's.
            patience = int(min(_USUAL_STEPS * costs.plan(objective, costs.Level.EXACT, n_columns).cost, _MOST_PATIENCE))
        if len(losses) > patience:
            break
    verdict = followed.verdict
    if verdict.reason is Reason.OPTIMUM:
        return verdict
    separated = decide_separation(objective, verdict) if unbounded else None
    # A run that only inferred the separation has lost sight of some rows, and may have left the others unfinished.
    if separated and verdict.proved:
        return separated
    return (yield from _take_over(objective, point, accuracy, separated))
