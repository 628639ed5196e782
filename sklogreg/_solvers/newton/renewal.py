"""When to renew the Hessian, and how many of its terms to take. One policy serves every penalty.

A Hessian is recomputed once the passes since the last one have cost about as much as a new one would, and only if J
has fallen much or the steps have slowed down. If they stay slow, the next one is made from a larger sample.
"""

import math
from typing import Protocol

from sklogreg._objective import costs
from sklogreg._objective.costs import Level, Plan
from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.newton.diagonal import Diagonal
from sklogreg._solvers.newton.row_space import RowSpace
from sklogreg._solvers.protocol import Solver
from sklogreg._types import Floats

#: A whole Hessian that costs no more passes than this is used from the start.
_CHEAP_HESSIAN = 6
#: On uncorrelated columns the diagonal finishes within about this many passes, so it is not renewed before then.
_HEALTHY_DIAGONAL = 16
#: While the diagonal is far from done, the whole Hessian is computed once it costs this many times the passes spent.
_EARLY = 3
#: The diagonal's bound usually proves the promised gap when the true one is about this.
_PROVABLE_GAP = 1e-10
#: A line search of more passes than this has met curvature that the Hessian's sample missed.
_MANY_TRIALS = 3
#: With a good Hessian, a run is over within this many passes.
_HEALTHY_HESSIAN = 8
#: A sparse diagonal is kept for at least this many passes, since making one costs about as much.
_YOUNGEST_DIAGONAL = 2
#: QR takes about this many times as long as the product and Cholesky.
_QR_COST = 6
#: A Hessian is stale once J has fallen by this share since it was made.
_STALE = 0.02
#: A step is slow if it leaves this share of the gap. A good Hessian leaves far less.
_SLOW = 0.1


class HessianMatrix(Protocol):
    """A whole Hessian, over every column or over a working set."""

    #: Where it was made, and on which rows.
    point: Point
    source: Objective
    by_qr: bool

    def misses(self, g: Floats) -> bool:
        """Whether the gradient has a part along which this Hessian has no curvature."""

    def null_direction(self) -> Floats | None:
        """A mixture of the directions with no curvature, scaled to move scores by about 1. None if there are none."""


class Curvature:
    """The current model of the Hessian, and the decision when to make a fresher or a better one.

    It outlives a run, so that a path of penalties or a stream can start from the last Hessian.
    """

    def __init__(self) -> None:
        self.model: Diagonal | HessianMatrix | None = None
        #: How the model was made, or None for a diagonal.
        self.plan: Plan | None = None
        self.level = Level.SAMPLE
        #: The Newton-type method that ran last.
        self.solver = Solver.QUASI_NEWTON
        #: Passes since the first run began, since the level was raised, and since the model was made.
        self.spent = self._spent_on_level = self._age = 0
        #: The last step's estimate of the gap, and whether that step took more than one try.
        self.last_gap, self.cut_short = math.inf, False
        self._expired = False
        #: J before each pass.
        self._losses: list[float] = []
        #: For wide data, the narrower problem that has taken over, and its own curvature.
        self.narrow: tuple[RowSpace, Curvature] | None = None

    def leave_sample(self) -> None:
        """Carry on with all the rows after a fit to their sample. Only the last model is worth keeping."""
        self.level, self.spent, self._losses = Level.SAMPLE, 0, []

    def begin_run(self) -> None:
        self.last_gap, self._spent_on_level = math.inf, 0

    def install(self, model: Diagonal | HessianMatrix, plan: Plan | None) -> None:
        """Start on a new model."""
        self.model, self.plan, self._age, self._expired = model, plan, 0, False

    def expire(self) -> None:
        """Have the model renewed before the next step."""
        self._expired = True

    @property
    def exact(self) -> bool:
        """Whether Hessians now take every term."""
        return self.level is Level.EXACT or (self.plan is not None and self.plan.exact)

    @property
    def expensive(self) -> bool:
        """Whether a new Hessian would cost many passes."""
        return self.plan is not None and self.plan.cost > _CHEAP_HESSIAN

    def is_fresh(self, point: Point) -> bool:
        """Whether the model was made at this very point."""
        return self.model is not None and self.model.point.theta is point.theta

    def is_stale(self, point: Point) -> bool:
        """Whether J has fallen much since the model was made."""
        return self.model is None or self.model.point.loss > (1 + _STALE) * point.loss

    def is_slow(self, gap: float) -> bool:
        """Whether this estimate of the gap has hardly shrunk since the last step's."""
        return gap > _SLOW * self.last_gap

    def count_step(self, start: Point, passes: int, gap: float) -> None:
        """Count a line search from ``start``, for a step that estimated this gap."""
        self.spent, self._spent_on_level = self.spent + passes, self._spent_on_level + passes
        self._age, self.cut_short = self._age + passes, passes > 1
        self.last_gap = gap
        self._losses += [start.loss] * passes
        if passes > _MANY_TRIALS and self.is_fresh(start) and self.level is Level.SAMPLE:
            self.improve()

    def improve(self, level: Level | None = None) -> bool:
        """Take more of the Hessian's terms from now on. Return False if all are taken already."""
        if self.plan is None or self.exact:
            return False
        self.level, self._spent_on_level = Level(self.level + 1) if level is None else level, 0
        return True

    def affordable_plan(self, objective: Objective) -> Plan | None:
        """How to make the Hessian over every column, or None while the diagonal is the better buy."""
        if (len(objective.columns) + 1) * objective.shape[1] > costs.LARGEST_FACTOR:
            return None
        plan = costs.plan(objective, self.level, len(objective.columns))
        if self.plan is not None or plan.cost <= max(_CHEAP_HESSIAN, self.spent):
            return plan
        return plan if plan.cost <= _EARLY * self.spent and plan.cost <= self._passes_left() else None

    def _passes_left(self) -> float:
        """How long the diagonal will take to finish, if J's falls keep shrinking as in the last half of the run."""
        quarter = len(self._losses) // 4
        if quarter < 2:
            return math.inf
        first, middle, last = self._losses[-1 - 2 * quarter :: quarter]
        if not first - middle > middle - last > 0:
            return math.inf
        return quarter * math.log(_PROVABLE_GAP * last / (middle - last)) / math.log((middle - last) / (first - middle))

    def due(self, objective: Objective, point: Point, *, slow: bool = False) -> bool:
        """Whether a new model would be worth its cost. ``slow`` says that the steps have slowed down."""
        if self.model is None or self._expired:
            return True
        if self.is_fresh(point):
            return False
        if isinstance(self.model, Diagonal):
            # The diagonal changes less and less, so it is renewed at doubling intervals. A dense column's
            # averages over every row, and hardly changes but for a factor that L-BFGS finds by itself.
            wait = max(self.spent / 2, _YOUNGEST_DIAGONAL if objective.rows.sparse else _HEALTHY_DIAGONAL)
            return (self.is_stale(point) and self._age > wait) or self.affordable_plan(objective) is not None
        assert self.plan is not None
        # A fresh Hessian does as much as about two steps, so it is earned by half its cost in passes.
        earned = self.plan.cost * (_QR_COST if self.model.by_qr else 1) / 2
        if self.is_stale(point):
            return self._age >= earned - 0.1  # A cost just past a whole number does not wait another pass.
        if not slow or self._age < earned:
            return False
        if self.exact:
            return True
        # J has settled, so slow steps may be the sample's fault. A larger one is renewed about three times.
        better = costs.plan(objective, Level(self.level + 1), self.plan.n_columns)
        return (self._spent_on_level > _HEALTHY_HESSIAN + 3 * better.cost and self.improve()) or self._age > earned + 1
