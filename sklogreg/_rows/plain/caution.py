"""The curvature that a stream adds to a row whose score is still uncertain.

A row that is classified with confidence has almost no curvature, so its Taylor expansion would let later rows move θ
until it is badly wrong. Its curvature is therefore raised towards that of a quadratic upper bound on its loss, as far
as θ is uncertain enough for that to happen. These functions take numbers or arrays, and the kernels inline them.
"""

import numpy as np

from sklogreg._types import Tensor

#: Scores move further than their variance suggests, so a margin counts as in doubt from 1/√this standard deviations.
_DOUBT = 0.1
#: The loss's curvature changes little within √this of any score.
_SMOOTH = 4.0
#: Curvature is added only if, times the variance, it comes to more than this. Otherwise the many rows of a common class
#: would together outweigh the few of a rare one.
SLIGHT = 1e-2


def doubt(margin: Tensor, variance: Tensor) -> Tensor:
    """From 0 for a margin in log-odds that is well determined, to 1 for one that could change sign."""
    share = variance / (variance + _DOUBT * margin * margin + _SMOOTH)
    return share * share * share


def bounding_curvature(margin: Tensor) -> Tensor:
    """Within 7% of tanh(margin/2) / (2·margin), the curvature of Jaakkola and Jordan's bound on the loss."""
    return 0.5 / np.sqrt(margin * margin + 4.0)


def overlap(doubts: Tensor) -> Tensor:
    """How many times over the bounds on a row's margins count its loss, given the sum of their doubts."""
    return np.maximum(1.0, (1.0 + doubts) / 2)
