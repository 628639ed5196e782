"""The logistic and softmax losses, on a tile of scores. They see nothing of X."""

import math

from sklogreg._rows.compiled.jit import inline, subroutine
from sklogreg._rows.compiled.lanes import (
    from_bits,
    keep_small,
    lesser,
    load,
    load_up_to,
    peek,
    poke,
    store,
    to_bits,
    total,
    zeros,
)
from sklogreg._rows.plain.loss import SATURATED
from sklogreg._types import Floats, Integers

_LOG_2 = math.log(2.0)
# log 2 in two parts. The first has so few bits that its product with any exponent is exact.
_LOG_2_HIGH = 0.693145751953125
_LOG_2_LOW = 1.4286068203094173e-06
# Adding this rounds a float to an integer, and leaves that integer in the low bits.
_ROUND = 1.5 * 2.0**52
_EXPONENT_BITS = 0x7FF << 52
_SQRT_2 = math.sqrt(2.0)


@inline
def exp(x: float) -> float:
    """exp(x) for x ≤ 0, in plain arithmetic so that a loop over it vectorises."""
    # x = k·log 2 + r with |r| < 0.35, where the Taylor series to r¹³ is exact to rounding.
    rounded = x * (1 / _LOG_2) + _ROUND
    k = rounded - _ROUND
    r = (x - k * _LOG_2_HIGH) - k * _LOG_2_LOW
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    value: float = series * from_bits((to_bits(rounded) + 1023) << 52)
    return 0.0 if x < -SATURATED else value


@inline
def log1p(x: float) -> float:
    """log(1 + x) for x ≥ 0, in plain arithmetic, and as accurate for a tiny x as for a large one."""
    # With 2ᵏ the power of two nearest 1 + x, the result is k·log 2 + 2·atanh(s), and |s| < 0.172.
    bits = to_bits((1.0 + x) * _SQRT_2) & _EXPONENT_BITS
    power = from_bits(bits)
    k: float = from_bits((bits >> 52) + to_bits(_ROUND)) - (_ROUND + 1023)
    s: float = (x - (power - 1.0)) / (x + (power + 1.0))
    t = s * s
    t2 = t * t
    t4 = t2 * t2
    low = (2 / 3 + t * (2 / 5)) + t2 * (2 / 7 + t * (2 / 9))
    high = (2 / 11 + t * (2 / 13)) + t2 * (2 / 15 + t * (2 / 17))
    return k * _LOG_2 + s * (2.0 + t * (low + t4 * (high + t4 * (2 / 19))))


@subroutine
def exponentiate(Z: Floats, count: int, n_classes: int, E: Floats) -> None:
    """Set E to the odds of each class against its row's likeliest class.

    For two classes E is the odds of the less likely one. For more, each row of Z is lowered by its maximum.
    """
    if Z.ndim == 1:
        for i in range(count):
            E[i] = exp(-abs(Z[i]))
    else:
        for i in range(count):
            top = Z[i, 0]
            for k in range(1, n_classes):
                top = peek(Z, (i, k)) if peek(Z, (i, k)) > top else top
            for k in range(0, Z.shape[1], 4):
                store(Z, (i, k), load(Z, (i, k), zeros(4)) - top)
            for k in range(n_classes, Z.shape[1]):
                Z[i, k] = -math.inf
        for p in range(count * Z.shape[1]):
            poke(E, p, exp(peek(Z, p)))


@inline
def row_total(E: Floats, i: int) -> float:
    """The sum of a padded row."""
    lanes = zeros(4)
    for k in range(0, E.shape[1], 4):
        lanes = lanes + load(E, (i, k), lanes)
    result: float = total(lanes)
    return result


@subroutine
def residuals(Z: Floats, count: int, y: Integers, weight: Floats, first: int, E: Floats, terms: Floats) -> None:
    """After `exponentiate`, turn the scores of rows ``first`` onward into weight·(probability − label), in place.

    ``terms`` receives what `losses` needs. The true class's residual is minus the sum of the other
    probabilities, never p − 1, which would round a well classified row's share to zero.
    """
    for i in range(count):
        terms[2, i] = peek(weight, first + i) if weight.size else 1.0
    if Z.ndim == 1:
        for i in range(count):
            sign = 1.0 - 2.0 * peek(y, first + i)
            error = sign * Z[i]
            terms[0, i] = E[i]
            terms[1, i] = 0.0 if error <= 0.0 else error
            Z[i] = sign * terms[2, i] * (E[i] if error <= 0.0 else 1.0) / (1.0 + E[i])
    else:
        keep_small()
        for i in range(count):
            label = y[first + i]
            terms[0, i] = E[i, label]
            terms[1, i] = -Z[i, label]
            E[i, label] = 0.0
        for i in range(count):
            others = row_total(E, i)
            scale = terms[2, i] / (terms[0, i] + others)
            for k in range(0, Z.shape[1], 4):
                store(Z, (i, k), load(E, (i, k), zeros(4)) * scale)
            Z[i, y[first + i]] = -others * scale
            terms[0, i] = others + (terms[0, i] - 1.0)


@subroutine
def losses(terms: Floats, count: int, weighted: bool) -> float:
    """The weighted sum of the losses of the rows last given to `residuals`. Each is log(1 + odds) + error."""
    result = 0.0
    if weighted:
        for i in range(count):
            terms[1, i] = terms[2, i] * (log1p(terms[0, i]) + terms[1, i])
    else:
        # One logarithm serves 32 rows. Keeping their product less 1 preserves tiny losses, and cannot overflow.
        for first in range(0, count, 128):
            product = zeros(4)
            for i in range(first, lesser(first + 128, count), 4):
                odds = load_up_to(terms, i, count - i)
                product = product * (odds + 1.0) + odds
            store(terms, first, product)
            for i in range(first, first + 4):
                result += log1p(terms[0, i])
    lanes = zeros(4)
    for i in range(0, count, 4):
        lanes = lanes + load_up_to(terms, (1, i), count - i)
    errors: float = total(lanes)
    return result + errors


@subroutine
def probabilities(Z: Floats, count: int, log: bool, E: Floats, out: Floats, first: int) -> None:
    """After `exponentiate`, write each class's probability, or its logarithm, to rows ``first`` onward of ``out``."""
    if Z.ndim == 1:
        if log:
            for i in range(count):
                E[i] = -log1p(E[i])
            for i in range(count):
                poke(out, 2 * (first + i), E[i] - (Z[i] if Z[i] > 0.0 else 0.0))
                poke(out, 2 * (first + i) + 1, E[i] + (0.0 if Z[i] > 0.0 else Z[i]))
        else:
            for i in range(count):
                likely = 1.0 / (1.0 + E[i])
                poke(out, 2 * (first + i), likely * (E[i] if Z[i] > 0.0 else 1.0))
                poke(out, 2 * (first + i) + 1, likely * (1.0 if Z[i] > 0.0 else E[i]))
    else:
        keep_small()
        for i in range(count):
            odds = row_total(E, i)
            scale = log1p(odds - 1.0) if log else 1.0 / odds
            for k in range(out.shape[1]):
                poke(out, (first + i, k), Z[i, k] - scale if log else E[i, k] * scale)


@subroutine
def curvature_product(Z: Floats, count: int, P: Floats, weight: Floats, first: int) -> None:
    """Multiply changes of score by their rows' weight and curvature, in place. The plain loss derives this."""
    keep_small()
    for t in range(count):
        i = first + t
        scale = peek(weight, i) if weight.size else 1.0
        if Z.ndim == 1:
            poke(Z, t, peek(Z, t) * scale * peek(P, 2 * i) * peek(P, 2 * i + 1))
        else:
            for last in range(2):
                lanes = zeros(4)
                for k in range(0, Z.shape[1], 4):
                    lanes = lanes + load(Z, (t, k), lanes) * load_up_to(P, (i, k), P.shape[1] - k)
                for k in range(0, Z.shape[1], 4):
                    centred = load(Z, (t, k), lanes) - total(lanes)
                    store(Z, (t, k), centred * load_up_to(P, (i, k), P.shape[1] - k) * scale if last else centred)
