"""Learning from chunks with no learning rate: each is solved against a quadratic model of all the earlier ones."""

import numpy as np

from sklogreg._rows.checks import refuse_non_finite
from sklogreg._rows.source import MemoryRows
from sklogreg._solvers.online import narrow, wide
from sklogreg._solvers.online.memory import Memory, Setting, is_narrow
from sklogreg._types import Floats


def learn(rows: MemoryRows, theta: Floats, memory: Memory, setting: Setting) -> tuple[Floats, float, Memory]:
    """Take in a chunk. Return θ, the chunk's J before the step, and the new memory. The old θ is overwritten."""
    if rows.n_present < rows.n_rows:
        refuse_non_finite(rows.X)
        small, rows = rows.small, rows.select(np.flatnonzero(rows.weight))
        rows.small = small
    theta, before, memory = (narrow if is_narrow(theta.shape) else wide).learn(rows, theta, memory, setting)
    if not np.isfinite(theta).all():
        raise ValueError(
            "This chunk overflowed, because its values, its weights or the coefficients are of extreme size. "
            "Scale the columns, for example with MaxAbsScaler, and keep the weights near 1."
        )
    return theta, before, memory
