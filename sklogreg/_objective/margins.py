"""How a step changes the rows' margins: the true class's score less each other class's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sklogreg._rows.compiled import passes
from sklogreg._rows.compiled.block import Block
from sklogreg._rows.compiled.loss import SATURATED
from sklogreg._types import Array, Floats

#: Past this margin a row's probability rounds to 1.
_EXACT_FIT = 36.0


def _present(block: Block, values: Array) -> Array:
    weight = block.own(block.weight)
    return values if weight.all() else values[weight > 0]


def _margins(block: Block, scores: Floats) -> Floats:
    y = block.own(block.y)[:, None]
    if block.n_classes == 2:
        return _present(block, scores * (2 * y - 1))
    others = np.arange(block.n_classes) != y
    gaps = (np.take_along_axis(scores, y, axis=1) - scores)[others]
    return _present(block, gaps.reshape(block.n_rows, -1))


def least_margin(block: Block, W: Floats, shift: Floats) -> list[float]:
    """The worst row's margin. It is positive if every row is classified correctly."""
    return [_margins(block, block.predict(W, shift)).min(initial=np.inf)]


def movement(block: Block, W: Floats, shift: Floats, V: Floats, limit: float) -> list[float]:
    """The most that a margin moves from W to W + V, or a bound on it if that is below ``limit``.

    Margins too large to carry any curvature do not count.
    """
    change = block.predict(V, shift)
    bound = max(change.max(), -change.min()) * (1 if block.n_classes == 2 else 2)
    if bound <= limit:
        return [bound]
    before = _margins(block, block.predict(W, shift))
    after = before + _margins(block, change)
    return [np.abs(np.minimum(after, SATURATED) - np.minimum(before, SATURATED)).max(initial=0.0)]


def gains_and_harm(block: Block, W: Floats, shift: Floats, V: Floats) -> list[tuple[float, float]]:
    """Along a Newton step V, the largest rise of a margin, and real fall of one not yet fitted exactly."""
    change = _margins(block, block.predict(V, shift))
    sizes = block.predict(V * V, shift, passes.SQUARED_SCORES).sum(axis=1, keepdims=True)
    # A fall counts against the size of the row's own terms, so that one huge value cannot hide the other rows.
    harmed = (change < -1e-6 * np.sqrt(_present(block, sizes))) | (change < -1e-4)
    matters = _margins(block, block.predict(W, shift)) < _EXACT_FIT
    return [(change.max(initial=0.0), -change[harmed & matters].min(initial=0.0))]


@dataclass
class Ranges:
    """Each column's least and greatest value within each class. Adding two gives the ranges over both blocks."""

    low: Floats
    high: Floats

    def __iadd__(self, other: Self) -> Self:
        self.low, self.high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return self


def class_ranges(block: Block) -> Ranges:
    """The ranges over the rows that have weight."""
    shape, rows = (block.n_classes, block.n_features), _present(block, np.arange(*block.rows))
    ranges = Ranges(np.full(shape, np.inf), np.full(shape, -np.inf))
    for k in np.unique(block.y[rows]):
        X = block.X[rows[block.y[rows] == k]]
        ranges.low[k], ranges.high[k] = (v.toarray() if block.sparse else v for v in (X.min(axis=0), X.max(axis=0)))
    return ranges
