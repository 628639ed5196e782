"""An objective that refuses work past a limit, so that any method can be held to a budget.

Work is counted in the estimated nanoseconds of `costs`, and not by a clock, so the same call always does the same.
"""

from dataclasses import dataclass, field, fields

import numpy as np

from sklogreg._objective import costs
from sklogreg._objective.objective import Objective, Operator, Point
from sklogreg._types import Floats, Integers


class OverBudget(Exception):
    """The next piece of work would pass the limit. Its argument is that piece's cost."""


@dataclass
class Budget:
    """The work allowed, and the work done."""

    limit: float = 0.0
    spent: float = 0.0

    def pay(self, cost: float) -> None:
        if self.spent + cost > self.limit:
            raise OverBudget(cost)
        self.spent += cost


@dataclass(frozen=True)
class BudgetedObjective(Objective):
    """An `Objective` that pays for each pass and each Hessian before it computes them."""

    budget: Budget = field(kw_only=True)

    @classmethod
    def around(cls, objective: Objective, budget: Budget) -> BudgetedObjective:
        return cls(*(getattr(objective, each.name) for each in fields(Objective)), budget=budget)

    def pay(self, nanoseconds: float) -> None:
        self.budget.pay(nanoseconds)

    def _pay_for_pass(self) -> None:
        self.pay(costs.iteration_cost(self) - self.rows.cost + self.rows.threaded_cost)

    def evaluate(self, theta: Floats) -> Point:
        self._pay_for_pass()
        return super().evaluate(theta)

    def movement(self, theta: Floats, step: Floats, limit: float) -> float:
        self._pay_for_pass()
        return super().movement(theta, step, limit)

    def linearise(self, theta: Floats) -> tuple[Floats, Floats, Operator]:
        self._pay_for_pass()
        coupling, diagonal, product = super().linearise(theta)

        def paid_product(v: Floats) -> Floats:
            self._pay_for_pass()
            return product(v)

        return coupling, diagonal, paid_product

    def hessian(self, theta: Floats, columns: Integers, n_terms: float = np.inf) -> Floats:
        self.pay(costs.hessian_cost(self, len(columns), n_terms))
        return super().hessian(theta, columns, n_terms)

    def hessian_root(self, theta: Floats, columns: Integers, n_terms: float = np.inf) -> Floats:
        self.pay(costs.qr_cost(self, len(columns), n_terms))
        return super().hessian_root(theta, columns, n_terms)
