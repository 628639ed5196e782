"""One row of a stream, in the space of its scores: where they should move, and the quadratic to keep of its loss.

The functions share one scratch array, with a line for each quantity named below and a column for each class.
"""

import math

from sklogreg._rows.compiled.jit import inline, subroutine
from sklogreg._rows.compiled.lanes import keep_small, peek, poke
from sklogreg._rows.plain import caution
from sklogreg._types import Floats

_doubt, _overlap = inline(caution.doubt), inline(caution.overlap)
_bounding_curvature = inline(caution.bounding_curvature)

#: What `expand` is given, and what it finds.
SCORE, VARIANCE, PULL, CURVATURE = range(4)
_STEP, _MOVE, _P, _DAMPING, _EXTRA = range(4, 9)
#: A row's step is solved until the next one would gain under this many nats, or for so many trials.
_ENOUGH, _MOST_TRIALS = 0.02, 100


@inline
def larger(a: float, b: float) -> float:
    """``max``, which numba would compile anew for each use."""
    return a if a > b else b


@inline
def _try_step(S: Floats, label: int, weight: float, length: float) -> tuple[float, float]:
    """Move the scores by weight·variance·(pull + length·step). Return the objective there, and log Σ exp(score)."""
    top, cost, odds = -math.inf, 0.0, 0.0
    for k in range(S.shape[1]):
        pull = peek(S, (PULL, k)) + length * peek(S, (_STEP, k))
        move = weight * peek(S, (VARIANCE, k)) * pull
        poke(S, (_MOVE, k), move)
        top, cost = larger(top, peek(S, (SCORE, k)) + move), cost + move * pull / 2
    for k in range(S.shape[1]):
        gap = peek(S, (SCORE, k)) + peek(S, (_MOVE, k)) - top
        poke(S, (_P, k), math.exp(gap) if gap else 1.0)
        odds += peek(S, (_P, k))
    for k in range(S.shape[1]):
        poke(S, (_P, k), peek(S, (_P, k)) * (1 / odds))
    log_sum = top + math.log(odds)
    return log_sum - peek(S, (SCORE, label)) - peek(S, (_MOVE, label)) + cost, log_sum


@inline
def _newton_step(S: Floats, label: int, weight: float) -> float:
    """Set the step in the pull, and return the objective's fall along it, to first order."""
    # The Hessian is a diagonal less an outer product, so Sherman and Morrison's formula inverts it.
    above = below = fall = 0.0
    for k in range(S.shape[1]):
        p = peek(S, (_P, k))
        error, damping = (k == label) - p - peek(S, (PULL, k)), 1 / (1 + weight * peek(S, (VARIANCE, k)) * p)
        poke(S, (_STEP, k), error)
        poke(S, (_DAMPING, k), damping)
        above, below = above + (1 - damping) * error, below + p * damping
    for k in range(S.shape[1]):
        step = peek(S, (_DAMPING, k)) * (peek(S, (_STEP, k)) + peek(S, (_P, k)) * (above / below))
        fall += weight * peek(S, (VARIANCE, k)) * peek(S, (_STEP, k)) * step
        poke(S, (_STEP, k), step)
    return fall


@inline
def _settle(S: Floats, label: int, weight: float) -> float:
    """Minimise loss(score + move) + Σ move²/(2·weight·variance) by damped Newton steps. Return log Σ exp there."""
    for k in range(S.shape[1]):
        poke(S, (PULL, k), 0.0)
        poke(S, (_STEP, k), 0.0)
    value, fall, length, log_sum = math.inf, 0.0, 1.0, 0.0
    for _ in range(_MOST_TRIALS):
        new_value, log_sum = _try_step(S, label, weight, length)
        if new_value > value - 0.1 * length * fall:
            length /= 4
            continue
        for k in range(S.shape[1]):
            poke(S, (PULL, k), peek(S, (PULL, k)) + length * peek(S, (_STEP, k)))
        value, fall, length = new_value, _newton_step(S, label, weight), 1.0
        if not fall > 2 * _ENOUGH:
            break
    return log_sum


@subroutine
def expand(S: Floats, label: int, weight: float, scale: float) -> None:
    """Replace the row's weighted loss by a quadratic in each score: its curvature, and its pull at the given score.

    The quadratic is made where the scores will settle. `caution` is given the variances times ``scale``.
    """
    keep_small()
    log_sum, top, doubts, extras = _settle(S, label, weight), 0, 0.0, 0.0
    for k in range(S.shape[1]):
        top = k if peek(S, (_P, k)) > peek(S, (_P, top)) else top
    for k in range(S.shape[1]):
        if k != top:
            p = peek(S, (_P, k))
            margin = log_sum - peek(S, (SCORE, k)) - peek(S, (_MOVE, k)) + math.log(1 - p)
            variance = scale * (peek(S, (VARIANCE, k)) + peek(S, (VARIANCE, top)))
            doubt = _doubt(margin, variance)
            extra = doubt * (_bounding_curvature(margin) - p * (1 - p))
            poke(S, (_EXTRA, k), extra if extra * variance > caution.SLIGHT else 0.0)
            doubts, extras = doubts + doubt, extras + peek(S, (_EXTRA, k))
    poke(S, (_EXTRA, top), extras)
    share = 1 / _overlap(doubts)
    for k in range(S.shape[1]):
        p = peek(S, (_P, k))
        curvature = weight * (p * (1 - p) + share * peek(S, (_EXTRA, k)))
        poke(S, (CURVATURE, k), curvature)
        poke(S, (PULL, k), weight * ((k == label) - p) + curvature * peek(S, (_MOVE, k)))
