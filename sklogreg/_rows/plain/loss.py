"""The logistic and softmax losses, as functions of the scores.

Arrays here have a row for each class and a column for each sample, because NumPy is slow along a short last axis. With
two classes the scores have one row, the log-odds. Only functions of the array API standard are used, from the
namespace ``xp``.
"""

import functools
import math
from types import ModuleType

from sklogreg._types import Tensor

#: Below exp(−SATURATED) a probability counts as zero. Nearer the underflow at 708, products of it would be
#: subnormal, and arithmetic on those is slow.
SATURATED = 600.0


def _odds(xp: ModuleType, log_odds: Tensor) -> Tensor:
    return xp.exp(xp.where(log_odds < -SATURATED, -math.inf, log_odds))


@functools.lru_cache(maxsize=16)
def _ones(xp: ModuleType, length: int, device: object) -> Tensor:
    return xp.ones((1, length), dtype=xp.float64, device=device)


def _sum_of_classes(xp: ModuleType, values: Tensor) -> Tensor:
    """The sum over the classes. On small arrays a product takes a third of the time of ``sum``."""
    return _ones(xp, values.shape[-2], values.device) @ values


def _against_likeliest(xp: ModuleType, scores: Tensor) -> Tensor:
    """Each class's log-odds against the likeliest class. None is positive, so no exponential overflows."""
    if scores.shape[-2] == 1:
        return xp.minimum(xp.concat([-scores, scores], axis=-2), 0.0)
    return scores - xp.max(scores, axis=-2, keepdims=True)


def probabilities(xp: ModuleType, scores: Tensor) -> Tensor:
    """p = exp(score) / Σ exp(score), with a row for each of two classes too."""
    odds = _odds(xp, _against_likeliest(xp, scores))
    return odds / _sum_of_classes(xp, odds)


def log_probabilities(xp: ModuleType, scores: Tensor) -> Tensor:
    """log p, which stays finite where p underflows."""
    log_odds = _against_likeliest(xp, scores)
    odds = _odds(xp, log_odds)
    # The likeliest class has odds of 1, so of two classes the product is the other's odds, with all its digits.
    others = odds[:1, :] * odds[1:, :] if scores.shape[0] == 1 else _sum_of_classes(xp, odds) - 1.0
    return log_odds - xp.log1p(others)


def logistic(xp: ModuleType, scores: Tensor, signs: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's loss log(1 + exp(sign·score)), and its derivative p − y. The sign is 1 − 2y."""
    error = signs * scores
    odds = xp.exp(-abs(error))  # Those of the less likely class, which cannot overflow.
    # The other class has odds of 1. Taking the wrong class's share keeps every digit of a tiny p − y.
    wrong = xp.maximum(odds, xp.sign(error)) / (1.0 + odds)
    return xp.log1p(odds) + xp.maximum(error, 0.0), signs * wrong


def softmax(xp: ModuleType, scores: Tensor, one_hot: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's loss log Σ exp(score) − its own class's score, and the derivatives p − y."""
    log_odds = _against_likeliest(xp, scores)
    own = _sum_of_classes(xp, log_odds * one_hot)
    rivals = xp.exp(log_odds) * (1.0 - one_hot)
    # The true class's p − 1 is minus the sum of the other probabilities. A subtraction would round it to zero.
    others = _sum_of_classes(xp, rivals)
    excess_odds = others + xp.expm1(own)
    return xp.log1p(excess_odds) - own, (rivals - one_hot * others) / (1.0 + excess_odds)


def targets(xp: ModuleType, y: Tensor, n_classes: int) -> Tensor:
    """Class numbers as the losses take them: signs for two classes, and one-hot for more."""
    if n_classes == 2:
        return 1.0 - 2.0 * xp.astype(y[None, :], xp.float64)
    return xp.astype(y == xp.arange(n_classes, device=y.device)[:, None], xp.float64)


def of_scores(xp: ModuleType, scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """`logistic` or `softmax`, whichever the `targets` are for."""
    return (logistic if targets.shape[0] == 1 else softmax)(xp, scores, targets)


def curvature_product(xp: ModuleType, P: Tensor, change: Tensor) -> Tensor:
    """The loss's second derivative at probabilities P, times a change of the scores."""
    if change.shape[0] == 1:
        return P[:1, :] * P[1:, :] * change
    # (diag p − ppᵀ)·z = p∘(z − p·z). The mean is removed twice, since the first time leaves only rounding error in
    # the place of a class that is all but certain.
    for _ in range(2):
        change = change - _sum_of_classes(xp, P * change)
    return P * change
