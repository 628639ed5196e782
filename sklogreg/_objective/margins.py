"""How a step changes the rows' margins: the true class's score less each other class's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sklogreg._rows.block import Block
from sklogreg._rows.plain.loss import SATURATED
from sklogreg._types import Array, Floats, Mask

#: Past this margin a row's probability rounds to 1.
_EXACT_FIT = 36.0


def _present(block: Block, values: Array) -> Array:
    return values if block.weight.all() else values[block.weight > 0]


def rivals(block: Block) -> Mask:
    """Where the margins lie among the rows and classes: at each class but its own, for each row that has weight."""
    others = np.arange(block.n_classes) != block.y[:, None]
    return np.asarray(others & (block.weight[:, None] > 0) if block.weight.size else others)


def margins(block: Block, scores: Floats) -> Floats:
    """The margins of the rows that have weight, with a column for each rival class."""
    y = block.y[:, None]
    if block.n_classes == 2:
        return _present(block, scores * (2 * y - 1))
    return np.asarray((np.take_along_axis(scores, y, axis=1) - scores)[rivals(block)].reshape(-1, block.n_classes - 1))


def least_margin(block: Block, theta: Floats) -> list[float]:
    """The worst row's margin. It is positive if every row is classified correctly."""
    return [margins(block, block.scores(theta)).min(initial=np.inf)]


def movement(block: Block, theta: Floats, step: Floats, limit: float) -> list[float]:
    """The most that a margin moves from θ to θ + step, or a bound on it if that is below ``limit``.

    Margins too large to carry any curvature do not count.
    """
    change = block.scores(step)
    bound = max(change.max(), -change.min()) * (1 if block.n_classes == 2 else 2)
    if bound <= limit:
        return [bound]
    before = margins(block, block.scores(theta))
    after = before + margins(block, change)
    return [np.abs(np.minimum(after, SATURATED) - np.minimum(before, SATURATED)).max(initial=0.0)]


def gains_and_harm(block: Block, theta: Floats, step: Floats) -> list[tuple[float, float]]:
    """Along a Newton step, the largest rise of a margin, and real fall of one not yet fitted exactly."""
    change = margins(block, block.scores(step))
    sizes = block.scores(step * step, squared=True).sum(axis=1, keepdims=True)
    # A fall counts against the size of the row's own terms, so that one huge value cannot hide the other rows.
    harmed = (change < -1e-6 * np.sqrt(_present(block, sizes))) | (change < -1e-4)
    matters = margins(block, block.scores(theta)) < _EXACT_FIT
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
    shape, rows = (block.n_classes, block.n_features), _present(block, np.arange(block.n_rows))
    ranges = Ranges(np.full(shape, np.inf), np.full(shape, -np.inf))
    for k in np.unique(block.y[rows]):
        X = block.X[rows[block.y[rows] == k] + block.span[0]]
        ranges.low[k], ranges.high[k] = (
            v if isinstance(v, np.ndarray) else v.toarray() for v in (X.min(axis=0), X.max(axis=0))
        )
    return ranges
