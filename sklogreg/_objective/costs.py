"""What each model of the Hessian costs, and so how many of its terms to take.

Costs are in passes over the data, estimated from shapes and never from a clock. A better model is bought once
the passes spent without it would have paid for it, which is within a factor of two of the best choice.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from sklogreg._objective.hessian import count_pairs
from sklogreg._objective.objective import Objective
from sklogreg._rows.block import SCATTER_COST

#: No Hessian with more rows than this is ever formed: it takes 50 MB.
LARGEST_FACTOR = 2500
#: Terms for each unknown. With 20, the sample's eigenvalues are within about 50% of the true ones.
_TERMS_PER_UNKNOWN = 20
#: Fewer terms than this would save less than the Python around them costs.
_FEWEST_TERMS = 2000
#: Measured nanoseconds for the Python around one iteration, and around one pair of classes.
_ITERATION_COST, _PAIR_COST = 4e4, 3e3
#: The same for one multiply-add in BLAS, and for the sweeps over one entry of θ or of a Hessian.
_PRODUCT_COST, _ENTRY_COST = 0.06, 9
#: The same for weighing one row's chance of being drawn, and for fetching one that is.
_CHOOSING_COST, _FETCHING_COST = 40, 30
#: A row of a mini-batch takes at least this many nanoseconds more than one in a pass.
_UPDATE_COST = 20


class Level(IntEnum):
    """Where a Hessian's terms come from: the survey's sample, a larger sample of all the rows, or every one."""

    SAMPLE, ALL_ROWS, EXACT = range(3)


class Plan(NamedTuple):
    """How to form a Hessian."""

    source: Objective
    n_columns: int
    n_terms: float
    cost: float

    @property
    def exact(self) -> bool:
        return self.n_terms == math.inf


def iteration_cost(objective: Objective) -> float:
    """Nanoseconds for one pass and the work on θ that goes with it."""
    return objective.rows.cost + _ITERATION_COST + _ENTRY_COST * math.prod(objective.shape)


def updates_cost(objective: Objective) -> float:
    """The fewest nanoseconds for an epoch of the course's mini-batch updates."""
    return objective.rows.cost + _UPDATE_COST * objective.rows.n_rows


def lasso_cost(n_free: int) -> float:
    """Nanoseconds for one exact solve within an L1 step, with its share of the Python and of coordinate descent."""
    return factor_cost(n_free) + 3 * _ITERATION_COST


def _term_cost(source: Objective, n_columns: int) -> float:
    """Nanoseconds to add one term to a Hessian over so many columns."""
    rows, size = source.rows, n_columns + 1
    stored = rows.n_values / rows.n_rows
    # The sparse columns that L1 keeps tend to be the fuller ones.
    chosen = stored * min(1, n_columns / rows.n_features * (4 if rows.sparse else 1))
    products = min(size**2, SCATTER_COST * chosen**2) if rows.sparse and not rows.small else size**2
    return _FETCHING_COST + stored + 2 * chosen + products / 2 * _PRODUCT_COST


def factor_cost(size: int) -> float:
    """Nanoseconds to gather a matrix with so many rows, and to factor it by Cholesky."""
    return size**2 * (size / 6 * _PRODUCT_COST + _ENTRY_COST)


def hessian_cost(source: Objective, n_columns: int, n_terms: float) -> float:
    """Nanoseconds to sum up to ``n_terms`` terms of the Hessian, and to factor it by Cholesky."""
    size, width, n_pairs = n_columns + 1, source.shape[1], count_pairs(source.rows.n_classes)
    summing = min(n_terms, source.rows.n_rows * n_pairs) * _term_cost(source, n_columns)
    algebra = factor_cost(size * width) + _PAIR_COST * n_pairs
    return source.rows.cost + summing + algebra + _ITERATION_COST


def qr_cost(source: Objective, n_columns: int, n_terms: float) -> float:
    """Nanoseconds to factor it by QR and singular values instead. The figures were fitted to timings."""
    size, n_terms = n_columns + 1, min(n_terms, source.rows.n_rows * count_pairs(source.rows.n_classes))
    unknowns = size * (source.rows.n_classes - 1)
    return source.rows.cost + 2e5 + n_terms * size * (0.15 * size + 10) + unknowns**2 * (0.3 * unknowns + 100)


def plan(objective: Objective, level: Level, n_columns: int) -> Plan:
    """Plan a Hessian from the survey's sample, from a larger sample of all the rows, or exactly."""
    source = objective.on_sample() if level is Level.SAMPLE else objective
    rows, size, width = source.rows, n_columns + 1, objective.shape[1]
    term_cost, unit, n_pairs = _term_cost(source, n_columns), iteration_cost(objective), count_pairs(rows.n_classes)

    # Half a pass buys more terms than the fewest that will do, and each one sharpens the steps. A level triples them.
    n_terms = max(_FEWEST_TERMS, _TERMS_PER_UNKNOWN * size * width, unit / 2 / term_cost) * 3**level
    # Choosing terms has a cost of its own, for each row.
    whole = level is Level.EXACT or (rows.n_rows * n_pairs - 1.5 * n_terms) * term_cost <= _CHOOSING_COST * rows.n_rows
    n_terms = rows.n_rows * n_pairs if whole else n_terms
    cost = hessian_cost(source, n_columns, n_terms) / unit
    return Plan(source, n_columns, math.inf if whole and source is objective else n_terms, cost)
