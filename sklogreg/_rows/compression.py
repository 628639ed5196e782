"""A sparse copy of dense rows that are mostly one value in each column, as a table of dummies is."""

import numpy as np
import scipy.sparse as sp

from sklogreg._rows.block import Block
from sklogreg._rows.source import MemoryRows, Rows, pass_cost
from sklogreg._types import Floats, Matrix

#: Nanoseconds to look at a value, and to store one that differs from its column's centre.
_LOOK_COST, _STORE_COST = 0.8, 20
#: Fits take 4 to 40 passes. The copy has to pay for itself within this many.
_PASSES = 12
#: Below this many nanoseconds a pass, the fit's time goes elsewhere.
_WORTH_SAVING = 5e5
#: The bytes that a value and its index take while the parts are joined.
_JOINING_BYTES = 24
#: The copy may take a quarter of X's size, or this many values, which is 25 MB.
_ALWAYS_ALLOWED = 2**20
#: The share of values to store is estimated from this many rows.
_PROBED_ROWS = 32


def _compress(block: Block, centre: Floats, limit: float) -> list[Matrix | None]:
    """The block's rows less the centre, or None if more than the share ``limit`` of them is left."""
    X = block.X[slice(*block.span)]
    # Both arrays are walked in memory order, which for Fortran order yields CSC.
    by_rows = block.X.flags.c_contiguous
    differs = centre.astype(X.dtype) != X
    differs = differs if by_rows else differs.T
    if np.count_nonzero(differs) > limit * differs.size:
        return [None]
    places = np.flatnonzero(differs)
    major, minor = np.divmod(places, differs.shape[1])
    row, column = (major, minor) if by_rows else (minor, major)
    starts = np.searchsorted(major, np.arange(len(differs) + 1))
    parts = X[row, column] - centre[column], minor, starts
    return [(sp.csr_matrix if by_rows else sp.csc_matrix)(parts, shape=X.shape).tocsr()]


def compressed(rows: Rows, centre: Floats) -> MemoryRows | None:
    """The rows less ``centre``, in CSR, if passes over that are enough quicker. The centre must be values of X."""
    if rows.sparse or rows.cost < _WORTH_SAVING or not isinstance(rows, MemoryRows):
        return None
    probe = rows.X[:: rows.n_rows // _PROBED_ROWS + 1]
    count = int(np.count_nonzero(probe != centre)) * rows.n_rows // len(probe)
    allowed = max(_ALWAYS_ALLOWED, rows.X.nbytes // (4 * _JOINING_BYTES))
    saving = _PASSES * (rows.cost - pass_cost(rows.n_rows, count, rows.n_classes, sparse=True))
    if count > allowed or saving < _LOOK_COST * rows.n_values + _STORE_COST * count:
        return None
    # The probe can mislead, so a block far fuller than allowed calls the copy off.
    parts = rows.sum(_compress, centre, 2 * allowed / rows.n_values)
    if any(part is None for part in parts):
        return None
    return MemoryRows(sp.vstack(parts, format="csr"), rows.y, rows.weight, rows.class_totals)
