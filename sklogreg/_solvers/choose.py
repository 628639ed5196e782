"""Which method lowers J. The choice depends on the parameters and the data's shape alone."""

import math

from sklogreg._objective import costs
from sklogreg._objective.objective import Objective
from sklogreg._solvers.l1.by_columns import suits_column_descent
from sklogreg._solvers.newton.row_space import row_space_cost
from sklogreg._solvers.protocol import Solver

#: Nanoseconds for each entry of θ that L-BFGS's correction pairs take in an iteration.
_PAIRS_COST = 30


def choose(
    objective: Objective, alpha: float | None = None, batch_size: int | None = None, *, may_reduce: bool = False
) -> Solver:
    """The method on the first line whose condition holds. None stands for ``alpha="auto"``, or for all the rows.

    ``may_reduce`` allows solving a smaller problem in one long step, which no stop rule could watch.
    """
    fixed_rate, l1, size = alpha is not None, objective.penalty.l1 > 0, math.prod(objective.shape)
    wider_than_tall = may_reduce and row_space_cost(objective) < math.inf
    theta_outweighs_rows = size > costs.LARGEST_FACTOR and objective.rows.cost < _PAIRS_COST * size
    table = [
        (fixed_rate and batch_size is None,         Solver.BATCH),
        (fixed_rate and batch_size == 1,            Solver.STOCHASTIC),
        (fixed_rate,                                Solver.MINI_BATCH),
        (batch_size is not None,                    Solver.SVRG),
        (l1 and suits_column_descent(objective),    Solver.COLUMN_DESCENT),
        (l1,                                        Solver.PROXIMAL_NEWTON),
        (wider_than_tall,                           Solver.ROW_SPACE),
        (theta_outweighs_rows,                      Solver.NEWTON_CG),
        (True,                                      Solver.QUASI_NEWTON),
    ]  # fmt: skip
    return next(solver for condition, solver in table if condition)
