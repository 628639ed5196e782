"""Importance sampling: choosing a few rows, or terms of the Hessian, whose weighted sum stands for them all."""

import numpy as np

from sklogreg._rows.block import Block
from sklogreg._types import Array, Floats, Integers

#: A sample that outliers have left short of this share of its size is drawn at a higher rate.
_FULL_ENOUGH = 0.8
#: Each correction multiplies the rate by the shortfall, so a few are enough.
_MOST_CORRECTIONS = 3


def leverage(block: Block, squares: Floats | None = None) -> Array:
    """Σ x²/(the column's mean square) for each row, from the block's weighted sums of ``squares`` if they are known.

    It is large for an outlier and for a rare dummy, which a sample must not miss.
    """
    if block.leverage is None:
        squares = block.moments()[1] if squares is None else squares
        inverse = np.divide(squares[-1], squares, out=np.zeros(squares.shape), where=squares > 1e-290)
        block.leverage = block.scores(inverse, squared=True)[:, 0].astype(np.float32)
        if block.weight.size:  # A row of zero weight is not in the mean squares, so nothing bounds its leverage.
            np.fmin(block.leverage, 1e30, out=block.leverage)
    return block.leverage


def sampling_rate(importance: Array, size: float, most: float = 1.0) -> Floats:
    """The factor that turns each line of importances into chances that add up to about ``size``.

    No chance counts for more than ``most``.
    """
    rate = size / (importance.sum(axis=-1, keepdims=True) + 1e-280)
    # An outlier is taken only once, however much of the importance it holds. The rest of its share goes to the others.
    for _ in range(_MOST_CORRECTIONS):
        if (importance.max(axis=-1, keepdims=True) * rate).max() <= most:
            break
        filled = (np.minimum(importance * rate, most).sum(axis=-1, keepdims=True) + 1) / size
        rate /= filled
        if filled.min() > _FULL_ENOUGH:
            break
    return np.asarray(rate)


def draw(chances: Floats) -> tuple[Integers, Floats]:
    """A stratified sample: the candidates drawn, in order, and how many each one stands for. Overwrites ``chances``.

    A candidate whose chance is 1 or more is simply taken. The others are laid end to end along a line, each as long as
    its chance, and one point is marked in each unit of the line. The marks are the same in every call.
    """
    certain = np.flatnonzero(chances >= 1)
    chances[certain] = 0.0
    ends = np.cumsum(chances)
    count = int(ends[-1]) + 1 if len(ends) and ends[-1] > 0 else 0
    marks = np.arange(count) + np.random.default_rng(0).random(count)
    drawn = np.searchsorted(ends, marks[marks < ends[-1]] if count else marks, side="right")
    chances[certain] = 1.0
    drawn = np.sort(np.concatenate([drawn, certain]), kind="stable")
    return drawn, 1 / chances[drawn]
