"""How far to go along a step."""

import math
from collections.abc import Callable

import numpy as np

from sklogreg._objective import Objective, Point
from sklogreg._types import Floats

#: Armijo's constant: the share of the predicted fall that a step must deliver.
_SUFFICIENT = 1e-4
#: Changes of J below this share of it are rounding.
ROUNDING = 1e-13
_MOST_TRIALS = 25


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

    def at(length: float) -> tuple[Point, float]:
        theta = start.theta + (step if length == 1 else length * step)
        point = objective.evaluate(project(theta) if project else theta)
        return point, float(np.vdot(objective.subgradient(point.theta, point.gradient), step))

    # J cannot fall below zero, which bounds a useful step when the curvature has all but vanished.
    length = min(1.0, 4 * start.loss / -slope)
    for passes in range(1, _MOST_TRIALS):
        point, new_slope = at(length)
        rise = point.loss - start.loss
        # Where J's change is lost in rounding, the slope still shows whether the step overshot.
        if rise <= _SUFFICIENT * length * slope or (
            rise <= ROUNDING * start.loss and new_slope < -0.9 * slope
        ):
            while extend and length >= 1 and new_slope < 0.25 * slope and passes < 4:
                length, passes = 2 * length, passes + 1
                further, new_slope = at(length)
                if not further.loss <= point.loss:
                    break
                point = further
            return point, passes
        if not rise < 10 * start.loss:
            # Far out J grows linearly, so this comes straight back to the scale of the start.
            length *= max(start.loss / point.loss, 1e-30) if math.isfinite(rise) else 1e-30
        else:
            parabola = -slope * length / (2 * (rise - slope * length))
            length *= min(max(parabola, 0.1 if passes < 4 else 0.01), 0.5 if passes < 4 else 0.1)
    return None, _MOST_TRIALS
