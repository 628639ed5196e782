"""A barrier on the rows' margins, which keeps some curvature however far a row is from the boundary.

It is −log(1 + m) for a margin m ≥ 0, and goes on below zero as the parabola m²/2 − m. Each row that has any weight
counts once, against each other class.
"""

import numpy as np

from sklogreg._rows.compiled.block import Block
from sklogreg._types import Floats, Mask

#: The logarithm of any float is less than this. Adding it keeps the barrier positive, as the line search expects.
_OFFSET = 710.0


def _counted(block: Block) -> Mask:
    others = np.arange(block.n_classes) != block.own(block.y)[:, None]
    return np.asarray(others & (block.own(block.weight)[:, None] > 0) if block.weight.size else others)


def _margins(block: Block, W: Floats, shift: Floats) -> Floats:
    """Every row's margin against every class, or zero where that does not count."""
    scores = block.predict(W, shift)
    scores = np.hstack([np.zeros_like(scores), scores]) if block.n_classes == 2 else scores
    return np.where(_counted(block), np.take_along_axis(scores, block.own(block.y)[:, None], axis=1) - scores, 0.0)


def evaluate(block: Block, W: Floats, shift: Floats) -> tuple[float, Floats]:
    """The barrier's sum, and its gradient."""
    margins, counted = _margins(block, W, shift), _counted(block)
    above, below = np.maximum(margins, 0.0), np.minimum(margins, 0.0)
    total = _OFFSET * np.count_nonzero(counted) + np.sum(below * (below / 2 - 1) - np.log1p(above))
    slopes = counted * (1 / (1 + above) - below)
    slopes[np.arange(block.n_rows), block.own(block.y)] = -slopes.sum(axis=1)
    return float(total), block.column_sums(slopes, shift)[0]


def curvature(block: Block, W: Floats, shift: Floats) -> Floats:
    """The barrier's second derivative, for each row's margin against each class."""
    return np.asarray(_counted(block) / (1 + np.maximum(_margins(block, W, shift), 0.0)) ** 2)


def largest_rise(block: Block, W: Floats, shift: Floats, V: Floats) -> list[float]:
    """The largest share of 1 + |m| by which the step V raises a margin m."""
    return [(_margins(block, V, shift) / (1 + np.abs(_margins(block, W, shift)))).max()]
