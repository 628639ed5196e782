"""Which model of the Hessian to use, and when to renew it."""

from sklogreg._objective import Objective, Point
from sklogreg._solvers import costs
from sklogreg._solvers.preconditioners import Blocks, Diagonal, Factor

#: A factor that costs no more passes than this is used from the start.
_CHEAP_FACTOR = 6
#: Factors for each class cut the iterations by only a few times, so they are not worth more passes than this.
_DEAREST_BLOCKS = 30
#: On uncorrelated columns the diagonal finishes within about this many passes, so those do not count against it.
_HEALTHY_DIAGONAL = 16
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
        #: Passes since the run began, since the level was raised, and since the model was made.
        self.spent = self.spent_on_level = self.age = 0
        #: Whether the last step took more than one try.
        self.cut_short = False

    def restart(self) -> None:
        """Carry on with all the rows after a fit to their sample. Only the last model is worth keeping."""
        self.level, self.spent, self.spent_on_level = costs.SAMPLE, 0, 0

    @property
    def exact(self) -> bool:
        """Whether Hessians now take every term."""
        return self.level == costs.EXACT or (self.plan is not None and self.plan.exact)

    def will_factor(self, objective: Objective) -> bool:
        """Whether the next model will be the whole Hessian."""
        if isinstance(self.model, Factor):
            return True
        plan, by_class = self._affordable(objective)
        return plan is not None and not by_class

    def spend(self, passes: int, fresh: bool) -> None:
        """Count a step's passes. If even a fresh model needed many, the survey's sample does not describe the rows."""
        self.spent, self.spent_on_level = self.spent + passes, self.spent_on_level + passes
        self.age, self.cut_short = self.age + passes, passes > 1
        if passes > 3 and fresh and self.level == costs.SAMPLE:
            self.improve()

    def _affordable(self, objective: Objective) -> tuple[costs.Plan | None, bool]:
        """The plan for the best model that has been paid for, if any, and whether it is class by class."""
        n_columns, width = len(objective.columns), objective.shape[1]
        if (n_columns + 1) * width <= costs.LARGEST_FACTOR:
            plan = costs.plan(objective, self.level, n_columns)
            # A factor saves more passes than it takes to see that the diagonal is slow, so it is bought early.
            if isinstance(self.model, Factor) or plan.cost <= max(_CHEAP_FACTOR, 3 * self.spent):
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
            wait = max(self.spent / 2, 2 if objective.rows.sparse else _HEALTHY_DIAGONAL)
            return (stale and self.age > wait) or self._affordable(objective)[0] is not None
        cost = self.plan.cost * (_QR_COST if isinstance(self.model, Factor) and self.model.by_qr else 1)
        if stale:
            # A fresh model of a J that is still moving does as much as about two steps.
            return self.age >= cost / 2 - 0.1
        if not slow or self.age < cost / 2:
            return False
        if not isinstance(self.model, Factor) or self.plan.exact:
            return True
        # J has settled, so slow steps may be the sample's fault. A healthy run is over within 8 passes.
        better = costs.plan(objective, self.level + 1, len(objective.columns))
        return (self.spent_on_level > 8 + 3 * better.cost and self.improve()) or self.age > cost / 2 + 1
