"""What a Newton-type method provides. It only proposes steps: `iteration` takes them, and `convergence` judges them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.newton.renewal import Curvature, HessianMatrix
from sklogreg._solvers.protocol import Accuracy, Solver
from sklogreg._types import Floats

#: An estimate of the gap, unlike a proof, must be this far below the gap asked for.
SAFETY = 0.25
#: After this many steps that change J by only rounding, no more digits are to be had.
FLAT_STEPS = 3


class Step(NamedTuple):
    """A proposed step, and what it tells of the distance to the minimum."""

    direction: Floats
    #: J's derivative along the direction.
    slope: float
    #: An estimate of J − J*.
    gap: float
    #: The same if it is sound enough to stop on, and otherwise larger or infinite.
    sound_gap: float = math.inf
    #: A Newton step whose effect on the rows' margins is to be checked. A gap that is proved needs none.
    probe: Floats | None = None
    #: The matrix that the estimate came from, if there is one.
    hessian: HessianMatrix | None = None
    #: Maps each trial θ of the line search to the one that is evaluated.
    project: Callable[[Floats], Floats] | None = None


class NewtonMethod(ABC):
    """One run of a method on one objective."""

    solver: ClassVar[Solver]
    #: How many steps in a row may leave J flat before the method counts as stuck.
    most_flat: ClassVar[int] = 3 * FLAT_STEPS
    #: How many steps in a row may move margins and gain nothing before that is taken for separation.
    most_creeping: ClassVar[float] = math.inf
    #: Whether the line search should always try steps longer than those proposed.
    tries_longer = False

    def __init__(self, objective: Objective, accuracy: Accuracy, curvature: Curvature) -> None:
        self.objective, self.accuracy, self.curvature = objective, accuracy, curvature

    def allowed_gap(self, point: Point) -> float:
        """The estimate of J − J* that would be small enough."""
        return SAFETY * self.accuracy.required * point.loss

    @abstractmethod
    def propose(self, point: Point) -> Step | None:
        """The next step, or None to hand over to the next method."""

    def learn(self, old: Point, new: Point, *, creeping: bool) -> None:  # noqa: B027
        """Take note of a step that was accepted."""

    def recover(self, point: Point) -> bool:
        """After a step has failed, prepare a better one. Return False if there is none."""
        return False
