"""A barrier on the rows' margins, which keeps some curvature however far a row is from the boundary.

It is −log(1 + m) for a margin m ≥ 0, and goes on below zero as the parabola m²/2 − m. Each row that has any weight
counts once, against each other class.
"""

import numpy as np

from sklogreg._objective.margins import margins, rivals
from sklogreg._rows.block import Block
from sklogreg._types import Floats

#: The logarithm of any float is less than this. Adding it keeps the barrier positive, as the line search expects.
_OFFSET = 710.0


def _by_class(block: Block, values: Floats) -> Floats:
    """A value for each margin, placed at its row and its rival class. The other places hold zero."""
    spread = np.zeros((block.n_rows, block.n_classes))
    spread[rivals(block)] = values.ravel()
    return spread


def evaluate(block: Block, theta: Floats) -> tuple[float, Floats]:
    """The barrier's sum, and its gradient."""
    m = margins(block, block.scores(theta))
    above, below = np.maximum(m, 0.0), np.minimum(m, 0.0)
    total = _OFFSET * m.size + np.sum(below * (below / 2 - 1) - np.log1p(above))
    slopes = _by_class(block, 1 / (1 + above) - below)
    slopes[np.arange(block.n_rows), block.y] = -slopes.sum(axis=1)
    return float(total), block.moments(slopes[:, -theta.shape[1] :])[0]


def curvature(block: Block, theta: Floats) -> Floats:
    """The barrier's second derivative, for each row's margin against each class."""
    return _by_class(block, 1 / (1 + np.maximum(margins(block, block.scores(theta)), 0.0)) ** 2)


def largest_rise(block: Block, theta: Floats, step: Floats) -> list[float]:
    """The largest share of 1 + |m| by which the step raises a margin m."""
    before, change = (margins(block, block.scores(each)) for each in (theta, step))
    return [(change / (1 + np.abs(before))).max(initial=0.0)]
