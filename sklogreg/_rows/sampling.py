"""Importance sampling: choosing a few rows, or terms of the Hessian, whose weighted sum stands for them all."""

import math

import numpy as np

from sklogreg._types import Array, Floats, Integers

#: A sample that outliers have left short of this share of its size is drawn at a higher rate.
_FULL_ENOUGH = 0.8
#: Each correction multiplies the rate by the shortfall, so a few are enough.
_MOST_CORRECTIONS = 3
#: Where the mark lies within each unit of the line. It is irregular, so as not to fall in step with periodic data.
OFFSETS = np.random.default_rng(0).random(4096)


def sampling_rate(importance: Array, size: float, most: float = 1.0) -> Floats:
    """The factor that turns each line of importances into chances that add up to about ``size``.

    No chance counts for more than ``most``.
    """
    rate = size / (importance.sum(axis=-1, keepdims=True) + 1e-280)
    # An outlier is taken only once, however much of the importance it holds. The rest of its share goes to the others.
    for _ in range(_MOST_CORRECTIONS):
        filled = rate * np.minimum(importance, most / rate).sum(axis=-1, keepdims=True) / size + 1 / size
        rate /= filled
        if filled.min() > _FULL_ENOUGH:
            break
    return np.asarray(rate)


def draw(chances: Floats) -> tuple[Integers, Floats]:
    """A stratified sample: the candidates drawn, in order, and how many each one stands for.

    A candidate whose chance is 1 or more is simply taken. The others are laid end to end along a line, each as long as
    its chance, and one point is marked in each unit of the line. The marks are the same in every call.
    """
    certain = chances >= 1
    ends = np.where(certain | ~(chances > 0), 0.0, chances).cumsum()
    length = ends[-1] if len(ends) else 0.0
    marks = np.arange(math.ceil(length)) + np.resize(OFFSETS, math.ceil(length))
    drawn = np.concatenate([ends.searchsorted(marks[marks < length], side="right"), certain.nonzero()[0]])
    drawn.sort(kind="stable")
    return drawn, 1 / np.minimum(chances[drawn], 1.0)
