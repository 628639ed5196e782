"""The loss's Hessian on a block, from all of its terms or from a sample of them.

With two classes the Hessian is Σ weight·p₀·p₁·x·xᵀ. With more it is a sum of such matrices, one for each pair of
classes, each of which acts on the difference of that pair's coefficients. Most rows hesitate between only two
or three classes, so sampling (row, pair) terms costs hardly more for many classes than for two.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sklogreg._objective import barrier
from sklogreg._rows.compiled import algebra, outer_products, passes
from sklogreg._rows.compiled.block import Block
from sklogreg._types import Floats, Integers

#: Rows are gathered for BLAS in chunks of about this many values: 1 MB, which stays in the cache.
_CHUNK_VALUES = 2**17
#: One product scattered by the sparse kernel takes about as long as this many in BLAS.
SCATTER_COST = 16
#: BLAS needs this many rows at once to repay its sweep over the result.
_FEWEST_ROWS = 256


class Terms(NamedTuple):
    """Terms of the Hessian, sorted by pair. Classes k < l make pair number l·(l − 1)/2 + k."""

    rows: Integers
    pair: Integers
    factor: Floats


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


def _sorting(numbers: Integers, bound: int) -> Integers:
    """The order that sorts small numbers. Narrow integers get NumPy's radix sort."""
    return np.argsort(numbers.astype(np.min_scalar_type(bound)), kind="stable")


def every_row(block: Block, factor: Floats) -> Terms:
    """One term for each row, with this factor times the row's weight."""
    factor = factor * block.own(block.weight) if block.weight.size else factor
    return Terms(np.arange(*block.rows), np.zeros(block.n_rows, np.intp), factor)


def _every_term(block: Block, P: Floats, extra: Floats | None) -> Iterator[Terms]:
    """The terms for these probabilities, with any ``extra`` curvature between each row's own class and the others."""
    at_once, y = _CHUNK_VALUES // block.n_rows + 1, block.own(block.y)
    for first in range(0, count_pairs(block.n_classes), at_once):
        low, high = pairs_of(block.n_classes)[:, first : first + at_once]
        factor = P.T[low] * P.T[high]
        factor = factor * block.own(block.weight) if block.weight.size else factor
        if extra is not None:
            factor += (y == low[:, None]) * extra.T[high] + (y == high[:, None]) * extra.T[low]
        places = np.arange(factor.size) if extra is None else np.flatnonzero(factor)
        pair, rows = np.divmod(places, block.n_rows)
        yield Terms(rows + block.rows[0], pair + first, factor.ravel()[places])


def _terms(block: Block, W: Floats, shift: Floats, per_row: float, blend: Blend) -> Iterator[Terms]:
    """About ``per_row`` terms for each row, chosen by their size. All of them, if that is as many."""
    P = block.predict(W, shift, passes.PROBABILITIES)
    n_pairs = count_pairs(block.n_classes)
    if blend.barrier:
        yield from _every_term(block, P * math.sqrt(blend.loss), blend.barrier * barrier.curvature(block, W, shift))
        return
    if per_row >= n_pairs:
        yield from [every_row(block, P[:, 0] * P[:, 1])] if n_pairs == 1 else _every_term(block, P, None)
        return
    budget = int(per_row * block.n_rows) + block.n_classes
    (rows, pair), factor = np.empty((2, 2 * budget), np.intp), np.empty(2 * budget)
    space = np.empty(block.n_classes), rows, pair, factor
    count = outer_products.draw_terms(P, block.variance(P), block.leverage(shift), budget, *space)
    keep = _sorting(pair[:count], n_pairs) if n_pairs > 1 else slice(count)
    yield Terms(rows[keep] + block.rows[0], pair[keep], factor[keep])


def _column_places(block: Block, columns: Integers) -> Integers:
    """``columns`` as the kernels want them for this block's format."""
    if not block.sparse:
        return columns
    places = np.full(block.n_features, -1)
    places[columns] = np.arange(len(columns))
    return places


def scaled_rows(
    block: Block, shift: Floats, terms: Terms, columns: Integers, copies: int = 1
) -> Iterator[tuple[int, Floats]]:
    """Runs of rows √factor·(x, 1) that share a pair, with its number. ``copies`` of a run fit the cache."""
    places, size = _column_places(block, columns), len(columns) + 1
    length = max(_CHUNK_VALUES // (size * copies), _FEWEST_ROWS)
    buffer = np.empty((min(length, len(terms.rows)), size))
    for start in range(0, len(terms.rows), length):
        part = slice(start, start + length)
        rows, pair, factor = terms.rows[part], terms.pair[part], terms.factor[part]
        outer_products.take(block.data, shift, rows, factor, places, buffer)
        cuts = [] if pair[0] == pair[-1] else (np.flatnonzero(pair[1:] != pair[:-1]) + 1).tolist()
        for first, last in itertools.pairwise([0, *cuts, len(rows)]):
            yield pair[first], buffer[first:last]


def _by_class(terms: Terms, n_classes: int) -> Terms:
    """Each term twice, filed under each of its classes in place of its pair."""
    classes = pairs_of(n_classes)[:, terms.pair].ravel()
    order = _sorting(classes, n_classes)
    return Terms(np.tile(terms.rows, 2)[order], classes[order], np.tile(terms.factor, 2)[order])


def grams(
    block: Block, W: Floats, shift: Floats, columns: Integers, per_row: float, blend: Blend, by_class: bool
) -> Floats:
    """Σ factor·x·xᵀ over ``columns`` and the intercept, for each pair of classes or else for each class."""
    size, n_classes = len(columns) + 1, block.n_classes
    sums = np.zeros((n_classes if by_class else count_pairs(n_classes), size, size))
    scatter = block.sparse and SCATTER_COST * (block.X.nnz / block.X.shape[0] / block.n_features) ** 2 < 1
    for terms in _terms(block, W, shift, per_row, blend):
        terms = _by_class(terms, n_classes) if by_class else terms
        if scatter:
            space = _column_places(block, columns), np.empty(size + 1, np.intp), np.empty(size + 1)
            outer_products.add_outer_products(block.data, shift, *terms, *space, sums)
        else:
            for pair, rows in scaled_rows(block, shift, terms, columns):
                sums[pair] += rows.T @ rows
    return sums + sums.transpose(0, 2, 1) if scatter else sums


def merge_roots(parts: list[Floats]) -> Floats:
    """One triangular R whose RᵀR is the sum of the parts'."""
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))


def pair_roots(
    block: Block, W: Floats, shift: Floats, columns: Integers, per_row: float, blend: Blend
) -> list[tuple[int, Floats]]:
    """For each pair, a matrix R with RᵀR equal to its sum in `grams`, found by QR with twice the digits."""
    roots: dict[int, Floats] = {}
    for terms in _terms(block, W, shift, per_row, blend):
        for pair, rows in scaled_rows(block, shift, terms, columns):
            roots[pair] = merge_roots([roots.get(pair, rows[:0]), rows])
    return list(roots.items())


def assemble(sums: Floats, n_classes: int) -> Floats:
    """The Hessian from its pairs' sums, in the order of ``theta.ravel()``."""
    if n_classes == 2:
        return np.asarray(sums[0])
    matrix = np.zeros((sums.shape[1] * n_classes,) * 2)
    algebra.spread_pairs(sums, matrix)
    return matrix
