"""What passes between a method and the driver."""

import math
from collections.abc import Generator, Iterator
from enum import StrEnum, auto
from typing import NamedTuple

from sklogreg._objective.objective import Objective, Point
from sklogreg._types import Floats

#: The default ``max_iter``, which is enough for the default method.
ENOUGH_ITERATIONS = 1000


class Reason(StrEnum):
    """The values of ``stop_reason_``."""

    OPTIMUM = auto()
    GAP = auto()
    COST = auto()
    GRAD = auto()
    VALIDATION = auto()
    ITER = auto()
    MAX_ITER = auto()
    STALLED = auto()
    DIVERGED = auto()
    SEPARATION = auto()
    CALLBACK = auto()
    PARTIAL_FIT = auto()


class Solver(StrEnum):
    """The ways to lower J. All but the last two are values of ``solver_``, and those end in one of the others."""

    BATCH = "batch"
    MINI_BATCH = "mini-batch"
    STOCHASTIC = "stochastic"
    SVRG = "svrg"
    QUASI_NEWTON = "quasi-newton"
    NEWTON_CG = "newton-cg"
    PROXIMAL_NEWTON = "proximal-newton"
    ONLINE_NEWTON = "online-newton"
    ROW_SPACE = auto()
    COLUMN_DESCENT = auto()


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

    reason: Reason
    #: For separated classes, the columns to blame, if they are known.
    columns: tuple[int, ...] = ()
    #: Whether the separation was checked against every row, or only inferred from the way that the run ended.
    proved: bool = False


class Accuracy(NamedTuple):
    """How near the minimum a Newton-type method must come, as gaps (J − J*)/J."""

    #: The gap that it has to confirm.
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
#: What a Newton-type method gives: each new point, and in the end why there are no more.
Steps = Generator[Point, None, Verdict]


class Followed[Item]:
    """A run to loop over with ``for``, which would drop its verdict. That is set if the run ends by itself."""

    def __init__(self, run: Generator[Item, None, Verdict]) -> None:
        self._run, self.verdict = run, Verdict(Reason.STALLED)

    def __iter__(self) -> Iterator[Item]:
        self.verdict = yield from self._run
