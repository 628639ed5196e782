"""Recognising that J has no minimum, because some direction helps rows and harms none."""

import math

import numpy as np

from sklogreg._objective import barrier, margins
from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.newton.factor import Factor
from sklogreg._solvers.newton.line_search import line_search
from sklogreg._solvers.protocol import Followed, Reason, Steps, Verdict
from sklogreg._types import Floats, Mask

#: Separated classes are followed until J is this small, so that the probabilities come out decisive.
_NEGLIGIBLE_LOSS = 1e-6
#: A longer list of columns would not help anyone find the cause.
MOST_NAMED = 10
#: A column with under this share of the largest one's influence is taken not to be involved.
_NOISE = 1e-3
#: If `decide_separation` has not decided in so many steps, as beside a value of 1e100, the run's own verdict stands.
_MOST_BARRIER_STEPS = 200
#: Finding each column's range within each class takes about as long as this many passes.
_RANGE_PASSES = 8


def _classifies_all(objective: Objective, theta: Floats) -> bool:
    """Whether every row is on the right side of the boundary."""
    return bool(min(objective.rows.sum(margins.least_margin, theta)) > 0)


def _falls_forever(objective: Objective, theta: Floats, direction: Floats) -> bool:
    """Whether the direction helps some rows and harms none, apart from those that θ already fits exactly."""
    gain, harm = np.max(objective.rows.sum(margins.gains_and_harm, theta, direction), axis=0)
    # A Newton step raises separated margins by 1. A tenth of that is clearly more than rounding.
    return bool(gain > 0.1 and harm == 0)


def _influence(objective: Objective, direction: Floats) -> Floats:
    """Each column's root-mean-square share of the scores along a direction."""
    return np.asarray(np.abs(direction).max(axis=1) * np.sqrt(objective.survey.mean_square))


def _blame(involved: Mask) -> Verdict:
    columns = np.flatnonzero(involved[:-1]).tolist()
    return Verdict(Reason.SEPARATION, tuple(columns) if len(columns) <= MOST_NAMED else ())


def until_separated(objective: Objective, point: Point, run: Steps) -> Steps:
    """Pass on a run's points, until one classifies every row correctly and so shows that J has no minimum."""
    if not objective.unpenalised:
        return (yield from run)
    # A misclassified row has a loss of at least log 2, so above this J the test is seldom worth its pass.
    promising = max(math.log(2) / objective.rows.n_rows, _NEGLIGIBLE_LOSS)
    if not (point.loss <= promising and _classifies_all(objective, point.theta)):
        for point in (followed := Followed(run)):
            yield point
            if point.loss <= promising and _classifies_all(objective, point.theta):
                break
        else:
            return followed.verdict
    # Doubling θ now lowers every row's loss. Newton steps can be far slower, since the Hessian is vanishing.
    far = point
    while far.loss > _NEGLIGIBLE_LOSS and (doubled := objective.evaluate(2 * far.theta)).loss < far.loss:
        far = doubled
    if far is not point:
        yield far
    return _complete_separation(objective, far)


def _complete_separation(objective: Objective, point: Point) -> Verdict:
    """The verdict on a θ that classifies every row correctly. It names the columns if a few are enough."""
    ranking = np.argsort(-_influence(objective, point.theta)[:-1])
    for count in range(1, min(len(ranking), 3) + 1):
        few = point.theta.copy()
        few[ranking[count:]] = 0.0
        if _classifies_all(objective, few):
            return Verdict(Reason.SEPARATION, tuple(sorted(ranking[:count].tolist())))
    return Verdict(Reason.SEPARATION)


def partial_separation(objective: Objective, theta: Floats, step: Floats) -> Verdict | None:
    """A verdict if a Newton step that no longer lowers J still moves some rows, all to their own side."""
    if not objective.unpenalised:
        return None
    influence = _influence(objective, step)
    # The other columns are still converging. Their share of the step is noise, to be cut at either level.
    for cut in (_NOISE, _NOISE**2):
        involved = influence > cut * influence.max()
        if _falls_forever(objective, theta, direction := step * involved[:, None]):
            # At zero no row is fitted exactly, so none is excused.
            return _blame(involved)._replace(proved=_falls_forever(objective, np.zeros_like(theta), direction))
    return None


def saturated_separation(objective: Objective, direction: Floats) -> Verdict:
    """The verdict when a direction moves margins but has no curvature: those rows are already fitted exactly."""
    influence = _influence(objective, direction)
    return _blame(influence > _NOISE * influence.max())


def _by_single_columns(objective: Objective) -> Verdict | None:
    """The verdict if some column has a threshold with whole classes on each side, as a dummy that a class lacks has."""
    objective.pay(_RANGE_PASSES * objective.rows.cost)
    ranges: margins.Ranges = objective.rows.sum(margins.class_ranges)
    low, high = ranges.low, ranges.high
    found = np.zeros(objective.rows.n_features, dtype=bool)
    # Only the top of some class's range can be a threshold, and without an intercept only zero can.
    for threshold in high if objective.free[-1] else [0.0]:
        below, above = high <= threshold, low >= threshold
        found |= (below | above).all(axis=0) & below.any(axis=0) & above.any(axis=0) & ~(below & above).all(axis=0)
    return Verdict(Reason.SEPARATION, tuple(np.flatnonzero(found).tolist())) if found.any() else None


def decide_separation(objective: Objective, suspected: Verdict) -> Verdict | None:
    """Decide from the rows alone whether the classes are separated. None means that J has a minimum.

    The barrier has a minimum exactly when J has one. Unlike the loss, it keeps every row's curvature within reach, so
    Newton's method settles the question. A step that raises no margin m by as much as 1 + |m| proves that there is a
    minimum. Under separation, the steps tend to a direction that lowers no margin.
    """
    if verdict := _by_single_columns(objective):
        return verdict
    if suspected.proved:
        return suspected
    alone, origin = objective.with_barrier(1.0, loss=0.0), np.zeros(objective.shape)
    point: Point | None = alone.evaluate(origin)
    for _ in range(_MOST_BARRIER_STEPS):
        if point is None:
            break
        step = -Factor(alone, point, math.inf).solve(point.gradient)
        if max(objective.rows.sum(barrier.largest_rise, point.theta, step)) < 0.5:
            return None
        if verdict := partial_separation(objective, origin, step / objective.movement(origin, step, math.inf)):
            return verdict
        point, _ = line_search(alone, point, step, float(np.vdot(point.gradient, step)), extend=True)
    return suspected if suspected.reason is Reason.SEPARATION else None
