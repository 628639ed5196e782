"""Which model of the Hessian to use, and when to renew it."""

import math

from sklogreg._objective import costs
from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.newton.factor import Blocks, Diagonal, Factor
from sklogreg._solvers.newton.row_space import RowSpace

#: A factor that costs no more passes than this is used from the start.
_CHEAP_FACTOR = 6
#: Factors for each class cut the iterations by only a few times, so they are not worth more passes than this.
_DEAREST_BLOCKS = 30
#: On uncorrelated columns the diagonal finishes within about this many passes, so those do not count against it.
_HEALTHY_DIAGONAL = 16
#: While the diagonal is far from done, a factor is bought once it costs this many times the passes spent.
_EARLY = 3
#: The diagonal's bound usually proves the promised gap when the true one is about this.
_PROVABLE_GAP = 1e-10
#: A line search of more passes than this has met curvature that the model knew nothing of.
_MANY_TRIALS = 3
#: With a good factor, a run is over within this many passes.
_HEALTHY_FACTOR = 8
#: A sparse diagonal is kept for at least this many passes, since making one costs about as much.
_YOUNGEST_DIAGONAL = 2
#: QR takes about this many times as long as the product and Cholesky.
_QR_COST = 6
#: A model is stale once J has fallen by this share since it was made.
STALE = 0.02


class Curvature:
    """The current model of the Hessian, and the decision when to make a fresher or a better one.

    It outlives a run, so that a path of penalties or a stream can start from the last Hessian.
    """

    def __init__(self) -> None:
        self.model: Diagonal | Factor | None = None
        self.plan: costs.Plan | None = None
        self.level = costs.SAMPLE
        #: The name of the Newton-type variant that ran last.
        self.solver = "quasi-newton"
        #: Passes since the run began, since the level was raised, and since the model was made.
        self.spent = self.spent_on_level = self.age = 0
        #: Whether the last step took more than one try.
        self.cut_short = False
        #: J before each of the run's passes.
        self._losses: list[float] = []
        #: For wide data, the narrower problem that has taken over, and its own curvature.
        self.narrow: tuple[RowSpace, Curvature] | None = None

    def restart(self) -> None:
        """Carry on with all the rows after a fit to their sample. Only the last model is worth keeping."""
        self.level, self.spent, self.spent_on_level = costs.SAMPLE, 0, 0
        self._losses = []

    @property
    def exact(self) -> bool:
        """Whether Hessians now take every term."""
        return self.level == costs.EXACT or (self.plan is not None and self.plan.exact)

    @property
    def dear(self) -> bool:
        """Whether a new Hessian would cost many passes."""
        return self.plan is not None and self.plan.cost > _CHEAP_FACTOR

    def will_factor(self, objective: Objective) -> bool:
        """Whether the next model will be the whole Hessian."""
        if isinstance(self.model, Factor):
            return True
        plan, by_class = self._affordable(objective)
        return plan is not None and not by_class

    def spend(self, passes: int, fresh: bool, loss: float) -> None:
        """Count a step's passes. If even a fresh model needed many, the survey's sample does not describe the rows."""
        self.spent, self.spent_on_level = self.spent + passes, self.spent_on_level + passes
        self.age, self.cut_short = self.age + passes, passes > 1
        self._losses += [loss] * passes
        if passes > _MANY_TRIALS and fresh and self.level == costs.SAMPLE:
            self.improve()

    def _passes_left(self) -> float:
        """How long the diagonal will take to finish, if J's falls keep shrinking as in the last half of the run."""
        quarter = len(self._losses) // 4
        if quarter < 2:
            return math.inf
        first, middle, last = self._losses[-1 - 2 * quarter :: quarter]
        if not first - middle > middle - last > 0:
            return math.inf
        return quarter * math.log(_PROVABLE_GAP * last / (middle - last)) / math.log((middle - last) / (first - middle))

    def _affordable(self, objective: Objective) -> tuple[costs.Plan | None, bool]:
        """The plan for the best model that has been paid for, if any, and whether it is class by class."""
        n_columns, width = len(objective.columns), objective.shape[1]
        if (n_columns + 1) * width <= costs.LARGEST_FACTOR:
            plan = costs.plan(objective, self.level, n_columns)
            early = plan.cost <= _EARLY * self.spent and plan.cost <= self._passes_left()
            if isinstance(self.model, Factor) or plan.cost <= max(_CHEAP_FACTOR, self.spent) or early:
                return plan, False
        if width > 1 and (n_columns + 1) ** 2 * width <= 2 * costs.LARGEST_FACTOR**2 and objective.past is None:
            plan = costs.plan(objective, min(self.level, costs.ALL_ROWS), n_columns, by_class=True)
            if plan.cost <= min(self.spent - _HEALTHY_DIAGONAL, _DEAREST_BLOCKS):
                return plan, True
        return None, False

    def rebuild(self, objective: Objective, point: Point) -> Diagonal | Factor:
        self.plan, by_class = self._affordable(objective)
        self.model = None
        if self.plan is None:
            self.model = Diagonal(objective, point)
        elif by_class:
            self.model = Blocks(objective, point, self.plan.source, self.plan.n_terms)
        else:
            self.model = Factor(self.plan.source, point, self.plan.n_terms)
        self.age = 0
        return self.model

    def resume(self, objective: Objective, point: Point) -> Diagonal | Factor:
        """The first model of a run: the last run's Hessian under the new penalty, if there is one."""
        if not isinstance(self.model, Factor) or self.model.by_qr:
            return self.rebuild(objective, point)
        self.plan, self.spent_on_level = self._affordable(objective)[0], 0
        assert self.plan is not None
        self.model = Factor(self.plan.source, self.model.point, self.plan.n_terms, self.model.hessian)
        return self.model

    def improve(self, level: int | None = None) -> bool:
        """Take more of the Hessian's terms from now on. Return False if all are taken already."""
        if self.plan is None or self.exact:
            return False
        self.level, self.spent_on_level = self.level + 1 if level is None else level, 0
        return True

    def outdated(self, point: Point) -> bool:
        """Whether J has fallen much since the model was made."""
        assert self.model is not None
        return self.model.point.loss > (1 + STALE) * point.loss

    def due(self, objective: Objective, point: Point, slow: bool) -> bool:
        """Whether a new model would be worth its cost. ``slow`` says that the last step gained little."""
        stale = self.outdated(point)
        if self.plan is None:
            # The diagonal changes less and less, so it is renewed at doubling intervals. A dense column's
            # averages over every row, and hardly changes but for a factor that L-BFGS finds by itself.
            wait = max(self.spent / 2, _YOUNGEST_DIAGONAL if objective.rows.sparse else _HEALTHY_DIAGONAL)
            return (stale and self.age > wait) or self._affordable(objective)[0] is not None
        cost = self.plan.cost * (_QR_COST if isinstance(self.model, Factor) and self.model.by_qr else 1)
        # A fresh model does as much as about two steps, so it is earned by half its cost in passes.
        earned = cost / 2
        if stale:
            return self.age >= earned - 0.1  # A cost just past a whole number does not wait another pass.
        if not slow or self.age < earned:
            return False
        if not isinstance(self.model, Factor) or self.plan.exact:
            return True
        # J has settled, so slow steps may be the sample's fault. A larger one is renewed about three times.
        better = costs.plan(objective, self.level + 1, len(objective.columns))
        return (self.spent_on_level > _HEALTHY_FACTOR + 3 * better.cost and self.improve()) or self.age > earned + 1
