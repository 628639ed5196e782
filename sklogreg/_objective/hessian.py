"""The loss's Hessian on a block, from all of its terms or from a sample of them.

With two classes the Hessian is Σ weight·p₀·p₁·x·xᵀ. With more it is a sum of such matrices, one for each pair of
classes, each of which acts on the difference of that pair's coefficients. Most rows hesitate between only two
or three classes, so sampling (row, pair) terms costs hardly more for many classes than for two.

Each pair is one group of `Terms`. Classes k < l make pair number l·(l − 1)/2 + k.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sklogreg._objective import barrier
from sklogreg._rows import sampling
from sklogreg._rows.block import CHUNK_VALUES, ONE_GROUP, Block, Terms
from sklogreg._types import Floats, Integers


class Blend(NamedTuple):
    """So much of the loss, and so much of the barrier. A Hessian with any barrier takes every term, and no sample."""

    loss: float = 1.0
    barrier: float = 0.0


LOSS_ALONE = Blend()


def count_pairs(n_classes: int) -> int:
    """How many pairs of classes there are."""
    return n_classes * (n_classes - 1) // 2


@functools.lru_cache(maxsize=8)
def pairs_of(n_classes: int) -> Integers:
    """The lower class of each numbered pair, and in a second row the higher."""
    return np.array(np.tril_indices(n_classes, -1)[::-1])


def variances(block: Block, P: Floats) -> Floats:
    """weight·p·(1 − p) for each row and each column of θ."""
    if block.n_classes == 2:
        result = (P[:, 0] * P[:, 1])[:, None]
    else:
        result = 1 - P
        # For a class that is all but certain, 1 − p is taken as the sum of the others, which does not cancel.
        rows, certain = np.divmod(np.flatnonzero(result < 1e-3), block.n_classes)
        others = P[rows]
        others[np.arange(len(rows)), certain] = 0.0
        result[rows, certain] = others @ np.ones(block.n_classes)
        result *= P
    return result * block.weight[:, None] if block.weight.size else result


def moments(block: Block, theta: Floats) -> tuple[Floats, Floats]:
    """The intercept's row of the Hessian and the Hessian's diagonal, within each class."""
    return block.moments(variances(block, block.probabilities_at(theta)))


def _every_term(block: Block, P: Floats, extra: Floats | None = None) -> Iterator[Terms]:
    """The terms for these probabilities, with any ``extra`` curvature between each row's own class and the others."""
    at_once = CHUNK_VALUES // block.n_rows + 1
    for first in range(0, count_pairs(block.n_classes), at_once):
        low, high = pairs_of(block.n_classes)[:, first : first + at_once]
        factor = P.T[low] * P.T[high]
        factor = factor * block.weight if block.weight.size else factor
        if extra is None:
            yield Terms(factor, np.arange(first, first + len(low)))
        else:
            factor += (block.y == low[:, None]) * extra.T[high] + (block.y == high[:, None]) * extra.T[low]
            pair, rows = factor.nonzero()
            yield Terms(factor[pair, rows], pair + first, rows)


def paired(factor: Floats, own: Integers, rival: Integers, rows: Integers, n_classes: int) -> Terms:
    """Terms that each lie between two classes, grouped by their pair."""
    high = np.maximum(own, rival)
    pair = high * (high - 1) // 2 + np.minimum(own, rival)
    # Narrow integers get NumPy's radix sort.
    order = np.argsort(pair.astype(np.min_scalar_type(count_pairs(n_classes))), kind="stable")
    return Terms(factor[order], pair[order], rows[order])


def _sampled_terms(block: Block, P: Floats, budget: float) -> Terms:
    """About ``budget`` terms, drawn by their size and scaled so that they add up to an estimate of them all."""
    variance = variances(block, P)
    # Each class gets an equal part of the budget, so that a rare one is as well described as any other.
    importance = np.multiply(variance.T, block.leverage(), order="C")
    rate = sampling.sampling_rate(importance, budget / len(importance), most=block.n_classes - 1)
    drawn, multiple = block.draw((importance * rate).ravel())
    if block.n_classes == 2:
        return Terms(variance[drawn, 0] * multiple, np.zeros_like(drawn), drawn)

    # Each (class, row) then draws a rival class by its probability, or several if its own chance was above 1.
    own, rows = np.divmod(drawn, block.n_rows)
    rate, chances = rate[:, 0], P.take(rows, axis=0)
    chances[np.arange(len(rows)), own] = 0.0
    chances /= (chances @ np.ones(block.n_classes) / np.maximum(importance[own, rows] * rate[own], 1.0))[:, None]
    drawn, second_multiple = block.draw(chances.ravel())
    kept, rival = np.divmod(drawn, block.n_classes)
    own, rows = own[kept], rows[kept]
    # A term can come up under either of its classes, and is shared between them in proportion to their rates.
    factor = P[rows, own] * P[rows, rival] * multiple[kept] * second_multiple * (rate[own] / (rate[own] + rate[rival]))
    factor = factor * block.weight[rows] if block.weight.size else factor
    return paired(factor, own, rival, rows, block.n_classes)


def loss_terms(block: Block, P: Floats, per_row: float) -> Iterator[Terms]:
    """About ``per_row`` terms for each row with these probabilities, or all of them if that is as many."""
    if per_row < count_pairs(block.n_classes):
        yield _sampled_terms(block, P, per_row * block.n_rows + block.n_classes)
    elif block.n_classes == 2:
        yield Terms(variances(block, P).T, ONE_GROUP)
    else:
        yield from _every_term(block, P)


def _terms(block: Block, theta: Floats, per_row: float, blend: Blend) -> Iterator[Terms]:
    P = block.probabilities(theta)
    if blend.barrier:
        return _every_term(block, P * math.sqrt(blend.loss), blend.barrier * barrier.curvature(block, theta))
    return loss_terms(block, P, per_row)


def pair_sums(block: Block, theta: Floats, columns: Integers, per_row: float, blend: Blend) -> Floats:
    """Σ factor·x·xᵀ over ``columns`` and the intercept, for each pair of classes."""
    return block.outer_products(_terms(block, theta, per_row, blend), columns, count_pairs(block.n_classes))


def merge_roots(parts: list[Floats]) -> Floats:
    """One triangular R whose RᵀR is the sum of the parts'."""
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))


def pair_roots(
    block: Block, theta: Floats, columns: Integers, per_row: float, blend: Blend
) -> list[tuple[int, Floats]]:
    """For each pair, a matrix R with RᵀR equal to its sum in `pair_sums`, found by QR with twice the digits."""
    roots: dict[int, Floats] = {}
    for terms in _terms(block, theta, per_row, blend):
        for pair, rows in block.scaled_rows(terms, columns):
            roots[pair] = merge_roots([roots.get(pair, rows[:0]), rows])
    return list(roots.items())


def assemble(sums: Floats, n_classes: int) -> Floats:
    """The Hessian from its pairs' sums, in the order of ``theta.ravel()``."""
    if n_classes == 2:
        return np.asarray(sums[0])
    size, (low, high), each = sums.shape[1], pairs_of(n_classes), np.arange(n_classes)
    # Pair (k, l) adds (e_k − e_l)(e_k − e_l)ᵀ ⊗ its sum.
    blocks = np.zeros((n_classes, n_classes, size, size))
    blocks[low, high] = blocks[high, low] = -sums
    blocks[each, each] = -blocks.sum(axis=1)
    return blocks.transpose(2, 0, 3, 1).reshape(size * n_classes, -1)
