"""Rows absorbed one at a time into a sparse factor of the Hessian. Python is too slow for that, so this compiles.

The factor describes a change δ of θ, separately for each score. Each coefficient j adds

    precision·(δⱼ − change − parents·δ_core)² / 2

to the quadratic, where the core is the intercept and a few columns that most rows hold. A core coefficient's parents
are the core coefficients before it, so the core's Hessian is exact. A sparse column's parents are the whole core, which
is exact for the dummies of one category. A dense column has no parents, and should be uncorrelated with the core.
"""

from typing import NamedTuple

import numpy as np

from sklogreg._rows.compiled.layout import csr_form
from sklogreg._rows.source import MemoryRows
from sklogreg._types import Floats, Integers, Matrix

#: The places in a coefficient's entry. Its parents run from the last of them to the end.
PRECISION, CHANGE, PARENTS = range(3)
#: Coordinate descent starts from the quadratic's own minimum, so stopping early only leaves θ less sparse.
_SWEEPS = 30


class Tables(NamedTuple):
    """The factor's entries."""

    #: Of shape (columns, scores, entry). The second has every column of X, and ignores those of infinite precision.
    core: Floats
    sparse: Floats
    #: Of shape (scores, entry, columns), since every row visits them all.
    dense: Floats


class Scales(NamedTuple):
    """What holds back the steps of coefficients that little determines."""

    #: Caution is based on the scores' variances times this.
    variance: float
    #: A sparse coefficient with at most the first precision is raised to the second, times its first value squared.
    unseen: float
    sparse_prior: float
    #: In a step, a precision counts as at least this times the square of the row's value.
    core_floor: float
    sparse_floor: float


class Absorber:
    """Adds a chunk's rows to the tables, in place. ``sparse`` is the chunk as CSR, and ``scores`` are at δ = 0."""

    def __init__(self, tables: Tables, rows: MemoryRows, sparse: Matrix, scores: Floats, scales: Scales) -> None:
        (rank, width, _), longest = tables.core.shape, int(np.diff(sparse.indptr).max())
        shapes = (9, rows.n_classes), (width, 4), (width, rank), rank, (width, longest), (width, tables.dense.shape[2])
        self._tables, self._sparse = tables, csr_form(sparse)
        self._labelled = rows.y, rows.weight, np.ascontiguousarray(scores)
        self._scales, self._scratch = scales, [np.zeros(shape) for shape in shapes]

    def absorb(self, order: Integers, core: Floats, dense: Floats) -> None:
        """Step on each of these rows in turn. ``core`` and ``dense`` are their values, in that order."""
        from sklogreg._rows.compiled.online import absorb_rows

        tables = self._tables
        values = core, tables.core, dense, tables.dense
        absorb_rows(self._sparse, tables.sparse, order, *self._labelled, *values, self._scales, *self._scratch)


def apply_changes(sparse: Floats, theta: Floats, core: Floats) -> None:
    """Add to θ the sparse columns' changes, given the core's, and set them to zero in their table."""
    from sklogreg._rows.compiled import online

    online.apply_changes(sparse, theta, core)


def shrunk(target: Floats, roots: Floats, own: Floats, l1: Floats) -> Floats:
    """The θ that minimises ‖δ·roots‖²/2 + Σ own·δ²/2 + Σ l1·|θ|, where δ = θ − target."""
    from sklogreg._rows.compiled.online import shrink

    theta = target.copy()
    shrink(np.ascontiguousarray(roots), theta, target, own, l1, _SWEEPS, np.zeros(roots.shape[1]))
    return theta
