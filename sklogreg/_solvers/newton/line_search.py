"""How far to go along a step."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklogreg._objective.objective import Objective, Point
from sklogreg._types import Floats

#: Armijo's constant: the share of the predicted fall that a step must deliver.
_SUFFICIENT = 1e-4
#: Nearly dependent columns have large coefficients that cancel, and J is then uncertain by up to this share.
_NOISE = 1e-10
#: A search that has found nothing in this many trials is chasing rounding.
_MOST_TRIALS = 20
#: Wolfe's constants: the share of the first slope that may be left, uphill and downhill.
_UPHILL, _DOWNHILL = 0.9, 0.8
#: All three constants, for `tight_search`.
_TIGHT = 0.2
#: A step is doubled while this share of the slope is left. In the exponential tail, a Newton step leaves 1/e.
_STEEP = 0.25
#: Past this many passes, a new direction is worth more than a better length for this one.
_PATIENCE = 4
#: J counts as a parabola if its tangents meet within this share of the width from the middle.
_PARABOLIC = 0.15


class _Probe(NamedTuple):
    length: float
    loss: float
    slope: float


def _probe(objective: Objective, point: Point, step: Floats, length: float) -> _Probe:
    return _Probe(length, point.loss, float(np.vdot(objective.penalty.subgradient(point.theta, point.gradient), step)))


def line_search(
    objective: Objective,
    start: Point,
    step: Floats,
    slope: float,
    *,
    extend: bool = False,
    project: Callable[[Floats], Floats] | None = None,
) -> tuple[Point | None, int]:
    """A better point along ``step``, or None, and the number of passes that the search took.

    ``slope`` is J's derivative along the step. With ``extend``, a full step that leaves J falling steeply is
    lengthened: in the loss's exponential tail, a Newton step gains only a factor of e.
    """
    if not -math.inf < slope < 0:
        return None, 0

    def at(length: float) -> tuple[Point, _Probe]:
        theta = start.theta + (step if length == 1 else length * step)
        point = objective.evaluate(project(theta) if project else theta)
        return point, _probe(objective, point, step, length)

    best, short, long = None, _Probe(0.0, start.loss, slope), None
    # J cannot fall below zero, which bounds a useful step when the curvature has all but vanished.
    length = min(1.0, 4 * start.loss / -slope)
    for passes in range(1, _MOST_TRIALS + 1):
        point, probe = at(length)
        lower = point.loss <= min(start.loss + _SUFFICIENT * length * slope, short.loss)
        # Where J's change is lost in its rounding, the slope still shows whether the step overshot.
        unclear = max(-slope, point.loss - start.loss) <= _NOISE * start.loss
        if (probe.slope < -_UPHILL * slope) if unclear else lower:
            best, short = point, probe
            # After an overshoot, go on until J flattens. Often a row with almost no curvature stands like a wall
            # across the step, and the next step can avoid it only from close by.
            if long is not None:
                done = (
                    probe.slope > _DOWNHILL * slope
                    or unclear
                    or bool(objective.penalty.l1 and (project or passes >= _PATIENCE))
                )
            else:
                done = probe.slope > _STEEP * slope or not extend or passes >= _PATIENCE
            if done:
                return best, passes
        elif best is not None and long is None:
            return best, passes
        else:
            long = probe
        # A projected path bends, so slopes along the straight step say little about it.
        length = 2 * length if long is None else length / 4 if project else _between(short, long)
    return best, _MOST_TRIALS


def tight_search(objective: Objective, start: Point, step: Floats, slope: float) -> tuple[Point | None, int]:
    """`line_search`, but a step that is too long is cut to about where J first flattens.

    A far outlier's loss has a sharp corner. Newton's steps zigzag across it unless one ends where it can be seen, and
    may throw the outlier far beyond it, where J is flat.
    """
    if not -math.inf < slope < 0:
        return None, 0
    best, short, long, length = None, _Probe(0.0, start.loss, slope), None, 1.0
    for passes in range(1, _MOST_TRIALS + 1):
        point = objective.evaluate(start.theta + length * step)
        probe = _probe(objective, point, step, length)
        lower = point.loss <= start.loss + _TIGHT * length * slope
        if lower and probe.slope < -_TIGHT * slope and (long is None or probe.slope > _TIGHT * slope):
            return point, passes
        best = point if lower and (best is None or point.loss < best.loss) else best
        if long is not None and lower and probe.slope < 0:
            short = probe
        else:
            long = probe
        length = _between(short, long)
    return best, _MOST_TRIALS


def _between(short: _Probe, long: _Probe) -> float:
    """A guess at where J is least, between a length that is too short and one that is too long."""
    width, bend = long.length - short.length, long.slope - short.slope
    if not math.isfinite(long.loss + bend):  # The step is too long by many orders of magnitude.
        return short.length + 1e-20 * width
    if bend <= 0:
        return short.length + width / 4
    # The tangents at the two ends meet this share of the width before the long end. For a parabola it is 1/2.
    corner = (long.loss - short.loss - short.slope * width) / (bend * width)
    if abs(corner - 0.5) < _PARABOLIC:
        share = max(-short.slope / bend, 0.1)
    elif corner < 0.5:
        # An exponential rise, whose slope matches the descent's some e-foldings back.
        share = max(1 - corner * max(1.0, math.log(bend / -short.slope)), 0.5)
    else:
        # A sharp corner near the short end. The guess stops a little before it.
        share = max(0.8 * (1 - corner), 1e-12)
    # The bounds on the share make sure that the bracket shrinks.
    return short.length + min(share, 0.95) * width
