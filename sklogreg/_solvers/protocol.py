"""What passes between a method and the driver."""

import math
from collections.abc import Generator
from typing import NamedTuple

from sklogreg._objective.objective import Objective, Point
from sklogreg._types import Floats

#: Methods that only estimate the gap aim this far below the one asked for.
SAFETY = 0.25
#: A Newton step that moves no margin by more than this changes no row's curvature by more than 10%, so its
#: estimate of the gap can be believed. One huge value, or separated classes, keep the margins moving by 1.
SETTLED = 0.1


class Iterate(NamedTuple):
    """The state after one iteration."""

    theta: Floats
    loss: float
    #: The norm that ``stop="grad"`` tests. It is infinite under the other rules, which do not need it.
    gradient_norm: float
    #: The same state with its gradient, from a method that works on the centred columns.
    point: Point | None = None


class Verdict(NamedTuple):
    """Why a run ended."""

    reason: str
    #: For separated classes, the columns to blame, if they are known.
    columns: tuple[int, ...] = ()
    #: Whether the separation was checked against every row, or only inferred from the way that the run ended.
    proved: bool = False


class Accuracy(NamedTuple):
    """How near the minimum a Newton-type method must come, as gaps relative to J."""

    #: The gap that it has to vouch for.
    required: float
    #: A smaller one that it then pursues for as long as J still falls.
    wanted: float
    #: Whether a stop rule has to see the points along the way.
    stepwise: bool = False


#: For a caller that ends the run itself, long before this.
EXHAUSTIVE = Accuracy(1e-15, 1e-15, stepwise=True)


def report(objective: Objective, point: Point, norms: bool) -> Iterate:
    """A point as the driver takes it."""
    return Iterate(point.theta, point.loss, objective.gradient_norm(point) if norms else math.inf, point)


Method = Generator[Iterate, None, Verdict]
#: What a Newton-type variant gives: each new point, and in the end why there are no more.
Steps = Generator[Point, None, Verdict]
