"""Coordinate descent for the L1 penalty on sparse rows of two classes, over a copy in column order."""

import numpy as np

from sklogreg._rows.compiled.descent import shrink
from sklogreg._rows.compiled.jit import kernel
from sklogreg._rows.compiled.lanes import peek, peek_index, poke
from sklogreg._rows.compiled.layout import Csr, csr_form
from sklogreg._rows.compiled.tiles import extent
from sklogreg._types import Floats, Integers, Matrix

#: A step that needs more sweeps than this has met correlated columns, and is taken as it stands.
_MOST_SWEEPS = 100


@kernel("x", "pull", "facts")
def descend_columns(
    X: Csr, x: Floats, slope: Floats, columns: Integers, variance: Floats, l1: float, l2: float, intercept: bool,
    sweeps: int, enough: float, share: float, pull: Floats, facts: Floats,
) -> None:  # fmt: skip
    """Coordinate descent on some columns of a CSC matrix, where H is Xᵀ·diag(variance)·X + l2 and is never formed.

    The intercept, which is last in x, follows each move exactly, as if the columns were centred. ``pull`` is zeros
    for variance·(each row's change of score). ``facts`` has room for each column's mean, curvature and start.
    """
    mass = 1e-300
    for i in range(len(variance)):
        mass += variance[i]
    for c in range(len(columns)):
        (start, stop), first, second = extent(X, columns[c]), 0.0, 0.0
        for p in range(start, stop):
            term = peek(X[0], p) * peek(variance, peek_index(X[1], p))
            first, second = first + term, second + term * peek(X[0], p)
        facts[c, 0] = first / mass if intercept else 0.0
        # A column that the intercept all but replaces keeps a little curvature, where rounding could leave none.
        facts[c, 1] = second * (1 + 1e-12) - first * facts[c, 0] + l2 + 1e-300
        facts[c, 2] = x[columns[c]]
    level, gained = slope[-1], 0.0
    for _ in range(sweeps):
        gain = 0.0
        for c in range(len(columns)):
            j, (start, stop) = columns[c], extent(X, columns[c])
            g, other = slope[j] + l2 * (x[j] - facts[c, 2]) - facts[c, 0] * level, 0.0
            for p in range(start, stop):
                g, other = other + peek(X[0], p) * peek(pull, peek_index(X[1], p)), g
            change = shrink(x[j] * facts[c, 1] - (g + other), l1) / facts[c, 1] - x[j]
            if change != 0.0:
                x[j] += change
                gain, level = gain + 0.5 * facts[c, 1] * change * change, level + change * facts[c, 0] * mass
                for p in range(start, stop):
                    i = peek_index(X[1], p)
                    poke(pull, i, peek(pull, i) + change * peek(X[0], p) * peek(variance, i))
        gained += gain
        if gain <= enough + share * gained:
            break
    x[-1] -= level / mass if intercept else 0.0


class ColumnCopy:
    """The centred columns of X, each with its stored values together."""

    def __init__(self, X: Matrix, centre: Floats) -> None:
        X = X.tocsc().astype(np.float64, copy=False)
        if centre.any():
            X.data -= np.repeat(centre, np.diff(X.indptr))
        self._data = csr_form(X)

    def descend(
        self, theta: Floats, gradient: Floats, variance: Floats, columns: Integers, *, l1: float, l2: float,
        intercept: bool, enough: float, share: float,
    ) -> Floats:  # fmt: skip
        """The θ that lowers J's quadratic model over ``columns``, given each row's ``variance``.

        Sweeps go on until one gains less than ``enough``, or than this ``share`` of them all.
        """
        theta, scratch = theta.copy(), (np.zeros(len(variance)), np.empty((len(columns), 3)))
        model = gradient.ravel(), columns, variance, l1, l2, intercept
        descend_columns(self._data, theta.ravel(), *model, _MOST_SWEEPS, enough, share, *scratch)
        return theta
